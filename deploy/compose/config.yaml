# Each caller gets only what it needs. The secrets are in .env.
tokens:
  - {name: prometheus, secret: "${SCRAPE_TOKEN}", can: [scrape]}
  - {name: senders, secret: "${SEND_TOKEN}", can: [send]}
  - {name: people, secret: "${READ_TOKEN}", can: [read, operate]}

defaults:
  alerts:
    - {metric: ks, window: recent, min: 0.2, max: 0.75}
