// Draws the figures, works the threshold slider, and keeps the live page fresh.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const inColour = (_, value) => (/^--[a-z-]+$/.test(value) ? colour(value) : value);

// The threshold that the reader chose. It stands in the address, so that a link carries it.
const inAddress = () => parseFloat(new URLSearchParams(`${location.hash.slice(1)}&${location.search.slice(1)}`).get("threshold"));
const asQuery = (threshold) => (isNaN(threshold) ? "" : `${new URLSearchParams({ threshold })}`);
let chosen = inAddress();
let isTyping = false; // while so, a refresh leaves the threshold's box alone

// The counts at the chosen threshold; until one is chosen, at the model's own, or else at KS.
// The monitor's counts are used if they are for that threshold, and until then the curve's.
function currentCut(cuts) {
  const { higher, set } = cuts;
  const threshold = isNaN(chosen) ? (cuts.own ?? cuts.best ?? cuts.threshold[0]) : chosen;
  const row = cuts.threshold.findLastIndex((score) => (higher ? score >= threshold : score <= threshold));
  const whose = !isNaN(chosen) ? "your choice" : set?.as_decided ? "what if" : cuts.own === null ? "no threshold is set" : "its threshold";
  if (set?.threshold === threshold) return { ...set, row, whose };
  const [tp, fp] = [cuts.tp[row] ?? 0, cuts.fp[row] ?? 0];
  const exact = cuts.threshold[row] === threshold;
  return { threshold, tp, fp, fn: cuts.tp.at(-1) - tp, tn: cuts.fp.at(-1) - fp, exact, row, whose };
}

const amount = (weight) =>
  weight.toLocaleString("en", weight < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });

function showCut(card) {
  const cuts = JSON.parse(card.dataset.cuts);
  const cut = currentCut(cuts);
  const { tp, fp, fn, tn } = cut;
  Object.assign(cut, { precision: tp / (tp + fp), recall: tp / (tp + fn), fpr: fp / (fp + tn) });
  const mark = cut.exact ? "" : "≈";
  for (const place of card.querySelectorAll("[data-show]")) {
    const [name, value] = [place.dataset.show, cut[place.dataset.show]];
    if (name === "origin") place.textContent = `(${cut.whose}${cut.exact ? "" : "; approximate"})`;
    else if (name.length === 2) place.textContent = mark + amount(value);
    else place.textContent = isNaN(value) ? "n/a" : mark + value.toFixed(3);
  }
  // Rows run from the strictest cut-off, and the slider from the lowest score.
  const flip = (index) => (cuts.higher ? cuts.threshold.length - 1 - index : index);
  const [field, slider] = card.querySelectorAll("input");
  if (!isTyping) field.value = cut.threshold;
  field.oninput = () => (isTyping = true);
  field.onchange = () => settle(field.valueAsNumber);
  // Retyping the same number is no change to the browser, so these two end the typing as well.
  field.onkeydown = (event) => void (event.key === "Enter" && field.onchange());
  field.onblur = () => choose(chosen);
  slider.value = flip(Math.max(cut.row, 0));
  slider.setAttribute("aria-valuetext", cut.threshold);
  slider.oninput = () => choose(cuts.threshold[flip(slider.valueAsNumber)]);
  slider.onchange = () => settle(chosen);
  card.querySelector("button").onclick = () => settle(NaN);
  return cut;
}

function choose(threshold) {
  chosen = Number.isFinite(threshold) ? threshold : NaN;
  isTyping = false;
  draw();
}

// The choice goes into the address, and the monitor works out every figure for it.
function settle(threshold) {
  choose(threshold);
  const address = new URL(location);
  address.searchParams.delete("threshold");
  address.hash = asQuery(chosen);
  history.replaceState(null, "", address.pathname + address.search + address.hash);
  refresh();
}

function markOn(kind, cut) {
  if (!cut) return [];
  const dot = { mode: "markers", marker: { size: 11, color: "--card", line: { color: "--text", width: 2.5 } } };
  const rule = { mode: "lines", yaxis: "y2", line: { color: "--muted", width: 1.5, dash: "dot" } };
  const across = { ...rule, x: [cut.threshold, cut.threshold], y: [0, 1] };
  const mark = {
    roc: { ...dot, x: [cut.fpr], y: [cut.recall] },
    pr: { ...dot, x: [cut.recall], y: [cut.precision] },
    ks: across,
    scores: across,
  }[kind];
  return mark ? [{ ...mark, name: "mark", hoverinfo: "skip" }] : [];
}

function draw() {
  const card = document.querySelector("[data-cuts]");
  const cut = card && showCut(card);
  // The choice follows to this model's other windows, days and parts, even from an empty one.
  for (const link of all(":is(h1, .choose, table) a[href^='?']")) link.hash = asQuery(chosen);
  for (const form of all(".choose form")) form.action = `#${asQuery(chosen)}`;
  const axis = { exponentformat: "none", gridcolor: "--line", zeroline: false, automargin: true, fixedrange: true };
  for (const plot of all(".plot:not(details:not([open]) *)")) {
    const [traces, given] = JSON.parse(plot.dataset.figure);
    const layout = {
      ...given,
      xaxis: { ...axis, ...given.xaxis },
      yaxis: { ...axis, ...given.yaxis },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      font: { family: getComputedStyle(plot).fontFamily, size: 11, color: "--muted" },
      hoverlabel: { bgcolor: "--card", bordercolor: "--line", font: { color: "--text" } },
      margin: { l: 30, r: 10, t: 10, b: 30 },
      paper_bgcolor: "--card",
      plot_bgcolor: "--card",
      showlegend: false,
    };
    const figure = JSON.stringify([[...traces, ...markOn(plot.dataset.kind, cut)], layout]);
    if (plot.drawn === figure + colour("--card")) continue;
    plot.drawn = figure + colour("--card");
    Plotly.react(plot, ...JSON.parse(figure, inColour), { displayModeBar: false, responsive: true });
  }
}

// Paper cannot scroll, so a table that is too wide for it is made smaller.
for (const table of all(".paper .scroll table")) {
  const room = table.parentNode.clientWidth;
  if (table.offsetWidth > room) table.style.zoom = (0.97 * room) / table.offsetWidth;
}

// Changes only what differs, so that focus, selection, scrolling and typing all survive.
function patch(old, fresh) {
  const isPlot = (node) => node.classList?.contains("plot");
  if (old.nodeName !== fresh.nodeName || isPlot(old) !== isPlot(fresh)) {
    old.replaceWith(fresh);
  } else if (!old.tagName) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (isPlot(old)) {
    Object.assign(old.dataset, fresh.dataset);
    old.ariaLabel = fresh.ariaLabel;
  } else {
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    arrange(old, fresh);
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((node, index) => (olds[index] ? patch(olds[index], node) : old.append(node)));
    olds.slice(freshes.length).forEach((node) => node.remove());
  }
}

// Puts cards that have a key in their new order, around the one that has the focus.
function arrange(old, fresh) {
  if (!fresh.querySelector(":scope > [data-key]")) return;
  for (const list of [old, fresh]) [...list.childNodes].forEach((node) => node.tagName || node.remove());
  const known = new Map([...old.children].map((card) => [card.dataset.key, card]));
  const cards = [...fresh.children].map((card) => known.get(card.dataset.key) ?? card.cloneNode(true));
  const at = cards.findIndex((card) => card.contains(document.activeElement));
  if (at < 0) return void (cards.every((card, n) => card === old.children[n]) || old.replaceChildren(...cards));
  for (const card of known.values()) if (!cards.includes(card)) card.remove();
  cards[at].before(...cards.slice(0, at));
  cards[at].after(...cards.slice(at + 1));
}

let [seen, asked] = [new Date(), 0];

async function refresh() {
  const [turn, query] = [++asked, [location.search.slice(1), asQuery(chosen)].filter(Boolean).join("&")];
  let trouble = "gone";
  try {
    const answer = await fetch(`${location.origin}${location.pathname}?${query}`, { signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (turn !== asked) return;
    if (answer.status === 401) trouble = "refused";
    if (!window.Plotly && page.querySelector(".plot")) return location.reload();
    const plots = all(".plot");
    patch(document.querySelector("main"), page.querySelector("main"));
    plots.filter((plot) => !plot.isConnected).forEach((plot) => Plotly.purge(plot));
    draw();
    [seen, trouble] = [new Date(), null];
  } catch {
    all("[role=alert] time").forEach((time) => (time.textContent = seen.toLocaleString()));
  }
  all("[role=alert]").forEach((banner) => (banner.hidden = banner.id !== trouble));
}

async function keepFresh(seconds) {
  onhashchange = () => settle(inAddress());
  if (!isNaN(chosen)) settle(chosen);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (!document.hidden) await refresh();
  }
}

draw();
all("details").forEach((details) => details.addEventListener("toggle", draw));
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
