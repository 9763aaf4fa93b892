"""Compose, Kubernetes and systemd files, judged by their validators and against each other."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.programs import ROOT, environment, program, run

DEPLOY = ROOT / "deploy"
OBJECTS = {
    each["kind"]: each
    for file in (DEPLOY / "kubernetes").glob("*.yml")
    for each in yaml.safe_load_all(file.read_text())
}
POD = OBJECTS["StatefulSet"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
COMPOSE = ("--file", DEPLOY / "compose/compose.yml", "config", "--format=json")


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


@pytest.fixture
def services(output):
    names = re.search(r"for name in ([A-Z_ ]+);", (DEPLOY / "README.md").read_text())[1].split()
    env = environment({name: name for name in names})
    return json.loads(output("docker-compose", *COMPOSE, env=env))["services"]


def rights(config, **secret):
    return [token["can"] for token in config["tokens"] if secret.items() <= token.items()]


def test_compose_gives_prometheus_only_the_right_to_scrape_and_grafana_no_token(services):
    variable = read("compose/compose.yml")["secrets"]["token"]["environment"]
    assert rights(read("compose/config.yaml"), secret=f"${{{variable}}}") == [["scrape"]]
    assert "TOKEN" not in json.dumps(services["grafana"])


def test_compose_publishes_only_on_loopback(services):
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {
        "127.0.0.1"
    }


def test_compose_uses_files_that_exist(services):
    build = services["streameval"]["build"]
    mounts = [mount for each in services.values() for mount in each["volumes"]]
    files = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert DEPLOY / "prometheus/rules.yml" in files
    assert all(file.exists() for file in [*files, Path(build["context"], build["dockerfile"])])


def test_compose_asks_for_a_token():
    command = [program("docker-compose"), *COMPOSE]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert done.returncode
    assert "STREAMEVAL_TOKEN" in done.stderr


def test_the_prometheus_of_compose_differs_only_in_addresses_and_token(services):
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for name, service in services.items():
        port = service["ports"][0]["target"]
        text = text.replace(f"127.0.0.1:{port}", f"{name}:{port}")
    expected, (secret,) = yaml.safe_load(text), services["prometheus"]["secrets"]
    expected["scrape_configs"][0]["authorization"] = {"credentials_file": secret["target"]}
    assert read("compose/prometheus.yml") == expected


def test_grafana_is_provisioned_with_the_dashboard_and_prometheus(services):
    (provider,) = read("grafana/provisioning/dashboards/streameval.yml")["providers"]
    (source,) = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    mounted = [mount["target"] for mount in services["grafana"]["volumes"]]
    assert f"{provider['options']['path']}/streameval.json" in mounted
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


@pytest.mark.parametrize("kind", ["ConfigMap", "Service", "StatefulSet"])
def test_a_manifest_fits_the_schema_of_kubernetes(kind):
    assert kubernetes_validate.validate(OBJECTS[kind], "1.34", strict=True) == "1.34"


def test_the_prometheusrule_equals_the_rules_file():
    copy = OBJECTS["PrometheusRule"]["spec"]
    assert copy == read("prometheus/rules.yml"), "run deploy/kubernetes/copy-rules.sh"


def rights_in_the_pod(secret):
    (volume,) = (
        it for it in POD["spec"]["volumes"] if it.get("secret") == {"secretName": secret["name"]}
    )
    (mount,) = (it for it in CONTAINER["volumeMounts"] if it["name"] == volume["name"])
    config = yaml.safe_load(OBJECTS["ConfigMap"]["data"]["config.yaml"])
    return rights(config, secret_file=f"{mount['mountPath']}/{secret['key']}")


def test_a_rollout_can_only_read():
    *_, of_versions = yaml.safe_load_all((DEPLOY / "rollouts/argo-early.yml").read_text())
    token = next(it for it in of_versions["spec"]["args"] if it["name"] == "token")
    assert rights_in_the_pod(token["valueFrom"]["secretKeyRef"]) == [["read"]]


def test_the_servicemonitor_reaches_the_pod_with_its_token_under_the_job_name():
    monitor, service = OBJECTS["ServiceMonitor"]["spec"], OBJECTS["Service"]
    (endpoint,), (port,) = monitor["endpoints"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert service["spec"]["selector"] == POD["metadata"]["labels"]
    assert (endpoint["port"], port["targetPort"]) == (port["name"], CONTAINER["ports"][0]["name"])
    assert rights_in_the_pod(endpoint["authorization"]["credentials"]) == [["scrape"]]
    (job,) = read("prometheus/prometheus.yml")["scrape_configs"]
    assert service["metadata"]["name"] == job["job_name"]


def test_the_probes_need_no_token():
    paths = {probe["httpGet"]["path"] for key, probe in CONTAINER.items() if key.endswith("Probe")}
    assert paths == {"/-/healthy", "/-/ready"}


def test_the_configmap_holds_a_valid_configuration(tmp_path):
    config = OBJECTS["ConfigMap"]["data"]["config.yaml"]
    (tmp_path / "config.yaml").write_text(config.replace("/etc/streameval-tokens/", ""))
    for key in re.search(r"for key in ([a-z ]+);", (DEPLOY / "README.md").read_text())[1].split():
        (tmp_path / key).write_text(key)
    assert "is valid" in run("check-config", cwd=tmp_path).stdout


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "streameval.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/streameval", sys.prefix))
    command = [program("systemd-analyze"), "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr  # an unknown key is only a warning
