// Draws the figures, works the threshold slider, and keeps the live page fresh.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const inColour = (_, value) => (/^--[a-z-]+$/.test(value) ? colour(value) : value);

// The threshold that the reader chose. It stands in the address, so that a link carries it.
let chosen = parseFloat(new URLSearchParams(location.hash.slice(1)).get("threshold"));

// The counts at the chosen threshold; until one is chosen, at the model's own, or else at KS.
function currentCut(cuts) {
  const { threshold, higher, set } = cuts;
  const [p, n] = [cuts.tp.at(-1), cuts.fp.at(-1)];
  const wanted = isNaN(chosen) ? (set?.threshold ?? cuts.best ?? threshold[0]) : chosen;
  const last = threshold.findLastIndex((each) => (higher ? each >= wanted : each <= wanted));
  const row = Math.max(last, 0);
  if (isNaN(chosen) && set) {
    return { ...set, row, origin: set.exact ? "(its threshold)" : "(its threshold; approximate)" };
  }
  const [tp, fp] = [cuts.tp[row], cuts.fp[row]];
  const origin = isNaN(chosen) ? "(no threshold is set)" : "(your choice)";
  return { threshold: threshold[row], tp, fp, fn: p - tp, tn: n - fp, row, origin };
}

function showCut(card) {
  const cuts = JSON.parse(card.dataset.cuts);
  const cut = currentCut(cuts);
  const { tp, fp, fn, tn } = cut;
  Object.assign(cut, { precision: tp / (tp + fp), recall: tp / (tp + fn), fpr: fp / (fp + tn) });
  for (const place of card.querySelectorAll("[data-show]")) {
    const [name, value] = [place.dataset.show, cut[place.dataset.show]];
    if (name === "threshold" || name === "origin") place.textContent = value;
    else if (name.length === 2) place.textContent = value.toLocaleString("en", { maximumFractionDigits: 2 });
    else place.textContent = isNaN(value) ? "n/a" : value.toFixed(3);
  }
  // Rows run from the strictest cut-off, and the slider from the lowest score.
  const flip = (index) => (cuts.higher ? cuts.threshold.length - 1 - index : index);
  const slider = card.querySelector("input");
  slider.value = flip(cut.row);
  slider.setAttribute("aria-valuetext", cut.threshold);
  slider.oninput = () => choose(cuts.threshold[flip(slider.valueAsNumber)]);
  slider.onchange = remember;
  card.querySelector("button").onclick = () => (choose(NaN), remember());
  return cut;
}

function choose(threshold) {
  chosen = threshold;
  draw();
}

function remember() {
  const hash = isNaN(chosen) ? "" : `#${new URLSearchParams({ threshold: chosen })}`;
  history.replaceState(null, "", location.pathname + location.search + hash);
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
  const axis = { gridcolor: "--line", zeroline: false, automargin: true, fixedrange: true };
  for (const plot of all(".plot")) {
    const [traces, own] = JSON.parse(plot.dataset.figure);
    const layout = {
      ...own,
      xaxis: { ...axis, ...own.xaxis },
      yaxis: { ...axis, ...own.yaxis },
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
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((node, index) => (olds[index] ? patch(olds[index], node) : old.append(node)));
    olds.slice(freshes.length).forEach((node) => node.remove());
  }
}

async function keepFresh(seconds) {
  const gone = document.getElementById("gone");
  for (let seen = new Date(); ; ) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (document.hidden) continue;
    try {
      const address = location.origin + location.pathname + location.search;
      const answer = await fetch(address, { signal: AbortSignal.timeout(15000) });
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      if (!window.Plotly && page.querySelector(".plot")) return location.reload();
      const plots = all(".plot");
      patch(document.querySelector("main"), page.querySelector("main"));
      plots.filter((plot) => !plot.isConnected).forEach((plot) => Plotly.purge(plot));
      draw();
      [seen, gone.hidden] = [new Date(), true];
    } catch {
      gone.querySelector("time").textContent = seen.toLocaleString();
      gone.hidden = false;
    }
  }
}

draw();
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
if (document.body.dataset.refresh) keepFresh(Number(document.body.dataset.refresh));
