name: streameval

services:
  streameval:
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    command: [demo, --listen, "0.0.0.0:8642", --config, /etc/streameval/config.yaml]   # delete for real traffic
    environment:
      STREAMEVAL_TOKEN: ${STREAMEVAL_TOKEN:?set it to a long random text}
      SCRAPE_TOKEN: ${SCRAPE_TOKEN:?set it beside STREAMEVAL_TOKEN}
      SEND_TOKEN: ${SEND_TOKEN:?set it beside STREAMEVAL_TOKEN}
      READ_TOKEN: ${READ_TOKEN:?set it beside STREAMEVAL_TOKEN}
    ports: ["127.0.0.1:8642:8642"]
    volumes:
      - ./config.yaml:/etc/streameval/config.yaml:ro
      - state:/var/lib/streameval
    stop_grace_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - samples:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - silences:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"   # to view; the user admin can edit
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it beside STREAMEVAL_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streameval.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/streameval.json:/etc/grafana/dashboards/streameval.json:ro
    restart: unless-stopped

secrets:
  token: {environment: SCRAPE_TOKEN}

volumes:
  state:
  samples:
  silences:
