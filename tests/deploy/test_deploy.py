"""deploy/, as far as it can be checked with no container engine and no cluster."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args
from zipfile import ZipFile

import pytest
import yaml

from deftstream.pipeline.config import Config, Console, Home, Serve
from deftstream.pipeline.policies import read_policy
from deftstream.pipeline.services.operations import Phase
from tests.mentions import ROOT, commands_in, series, unknown_in_command, unknown_settings

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
RULES = "/etc/deftstream/rules"
PROBES = {"worker": ["/healthz", "/readyz"], "console": ["/healthz"]}
PROBES["serve"] = PROBES["worker"]


@pytest.fixture
def run(program):
    def run(name, *arguments):
        done = subprocess.run([program(name), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def port_of(tmp_path, monkeypatch):
    """Loads a container's settings, and returns the port on which others can reach it, if any."""

    def port_of(arguments, toml, environment):
        assert unknown_in_command(arguments) == []
        (tmp_path / "deftstream.toml").write_text(toml)
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            host = arguments[arguments.index("--host") + 1] if "--host" in arguments else None
            config = Home(tmp_path).config({"console": {"host": host}, "serve": {"host": host}})
        assert config.kafka.bootstrap and config.storage.mlflow
        assert config.rules.file == f"{RULES}/rules.toml"
        addresses = {
            "worker": config.metrics.address,
            "console": (config.console.host, config.console.port),
            "serve": (config.serve.host, config.serve.port),
        }
        host, port = addresses.get(arguments[0]) or ("", None)
        return port if host == "0.0.0.0" else None

    return port_of


@pytest.mark.parametrize(
    "path", [p for p in sorted(DEPLOY.rglob("*")) if p.is_file()], ids=lambda path: path.name
)
def test_every_command_setting_and_metric_that_is_named_exists(path):
    text = path.read_text()
    assert [word for each in commands_in(text) for word in unknown_in_command(each)] == []
    assert unknown_settings(text) == []
    assert set(re.findall(r"\b(?:deftstream|process)_\w+", text)) <= series().keys()


def test_every_image_ends_as_a_user_who_is_not_root_and_is_built_from_what_it_needs():
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S))
    for target in ("cpu", "cuda"):
        assert stages[target].strip().endswith("USER 10001:10001")
        assert f"DEFTSTREAM_RUNTIME__DEVICE={target}" in stages[target]
    assert "useradd --uid 10001" in stages["runtime"]
    assert f"EXPOSE {Console().port} {Serve().port} 9464" in stages["runtime"]
    sent = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    packaged = re.findall(
        r'^"deftstream\.\w+" = "(\w+)"', (ROOT / "pyproject.toml").read_text(), re.M
    )
    assert sent == {*packaged, "pyproject.toml", "README.md", "constraints.txt"}


def test_the_wheel_holds_every_file_of_the_three_folders(tmp_path):
    source, files = tmp_path / "source", set()
    for name in ("models", "pipeline", "streams"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        files |= {p.relative_to(source) for p in (source / name).rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"deftstream/{each}" for each in files} - set(wheel.namelist()) == set()


@pytest.mark.parametrize("gpu", [False, True])
def test_compose(run, port_of, gpu):
    files = [f"--file={DEPLOY / name}" for name in ["compose.yaml", "compose.gpu.yaml"][: 1 + gpu]]
    services = yaml.safe_load(run("docker-compose", *files, "--profile=*", "config"))["services"]
    built = {
        each["image"]: each["build"]["target"] for each in services.values() if "build" in each
    }
    assert built == {f"deftstream:{name}": name for name in ["cpu", "cuda"][: 1 + gpu]}
    for name, service in services.items():
        assert {each["host_ip"] for each in service.get("ports", ())} <= {"127.0.0.1"}, name
        bound = [Path(each["source"]) for each in service["volumes"] if each["type"] == "bind"]
        assert all(path.exists() for path in bound), name
    toml = (DEPLOY / "deftstream.toml").read_text()
    for name in ("worker", "serve", "trainer", "console", "deftstream"):
        service = services[name]
        port = port_of(service["command"], toml, service["environment"])
        assert service["image"] in built
        assert RULES in [each["target"] for each in service["volumes"]]
        assert (
            ("deploy" in service)
            == service["image"].endswith("cuda")
            == (gpu and name not in ("console", "serve"))
        )
        if name in PROBES:
            assert f":{port}{PROBES[name][-1]}" in service["healthcheck"]["test"][-1]
    kafka = services["kafka"]
    inside = services["worker"]["environment"]["DEFTSTREAM_KAFKA__BOOTSTRAP"]
    assert f"//{inside}," in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    tested = re.search(r"kafka_2.13:(\S+)", (ROOT / "streams/local_kafka/jars.txt").read_text())[1]
    assert kafka["image"] == f"apache/kafka:{tested}"

    from mlflow.cli import server

    assert server.make_context("server", services["mlflow"]["command"]).params["port"] == 5000


def test_compose_hands_our_processes_the_secrets_and_no_others(run, tmp_path):
    shutil.copy(DEPLOY / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("DEFTSTREAM_KAFKA__PASSWORD=hunter2\n")
    config = run("docker-compose", f"--file={tmp_path / 'compose.yaml'}", "--profile=*", "config")
    services = yaml.safe_load(config)["services"]
    for secret in ("hunter2", "/run/secrets"):
        told = {name for name, service in services.items() if secret in str(service)}
        assert told == {"worker", "serve", "trainer", "console", "webhook", "deftstream"}


@pytest.mark.parametrize("overlay", ["base", "gpu"])
def test_kubernetes(run, port_of, overlay):
    objects = list(yaml.safe_load_all(run("kubectl", "kustomize", DEPLOY / "kubernetes" / overlay)))
    kinds = {
        kind: [o for o in objects if o["kind"] == kind] for kind in {o["kind"] for o in objects}
    }
    settings, rules = sorted(kinds["ConfigMap"], key=lambda each: list(each["data"]))
    assert (rules["metadata"]["name"], list(rules["data"])) == ("deftstream-rules", ["rules.toml"])
    found = {}
    for deployment in kinds["Deployment"] + kinds["StatefulSet"]:
        template = deployment["spec"]["template"]
        [container] = template["spec"]["containers"]
        environment = {each["name"]: each.get("value", "1") for each in container["env"]}
        port = port_of(container["args"], settings["data"]["deftstream.toml"], environment)
        name, ports = container["args"][0], container.get("ports", [])
        assert [each["containerPort"] for each in ports] == ([port] if name in PROBES else [])
        probes = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
        assert sorted({each["path"] for each in probes}) == PROBES.get(name, [])
        assert {each["port"] for each in probes} == {each["name"] for each in ports}
        assert template["spec"]["securityContext"]["runAsUser"] == 10001
        assert {"name": settings["metadata"]["name"]} in [
            each.get("configMap") for each in template["spec"]["volumes"]
        ]
        mounts = {each["mountPath"]: each for each in container["volumeMounts"]}
        assert "subPath" not in mounts[RULES]  # which would never be brought up to date
        claims = [c["metadata"]["name"] for c in deployment["spec"].get("volumeClaimTemplates", [])]
        assert claims == [mounts["/var/lib/deftstream"]["name"]] * (name == "serve")
        on_gpu = overlay == "gpu" and name not in ("console", "serve")
        assert ("nvidia.com/gpu" in container["resources"]["limits"]) == on_gpu
        assert container["image"] == f"deftstream:{'cuda' if on_gpu else 'cpu'}"
        services = [
            s for s in kinds["Service"] if s["spec"]["selector"] == template["metadata"]["labels"]
        ]
        assert [p["targetPort"] for s in services for p in s["spec"]["ports"]] == [
            each["name"] for each in ports
        ]
        found[name] = deployment["spec"]["replicas"]
    assert found == {"worker": 2, "serve": 2, "trainer": 1, "console": 1}


def test_every_alert_fires_on_its_fault_and_none_on_a_healthy_stream(run):
    cases = Path(__file__).with_name("rules_cases.yml")
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/rules.yml").read_text())
    assert sorted(alerts) == sorted(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_every_query_of_the_dashboard_parses_and_uses_labels_that_exist(run, tmp_path):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", t["expr"]) for panel in panels for t in panel["targets"]]
    rules = [{"record": f"query{n}", "expr": each} for n, each in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run(
        "promtool", "check", "rules", tmp_path / "rules.yml"
    )

    [group] = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    for query in queries + [each["expr"] for each in group["rules"]]:
        known = {"job", "instance"}.union(*(series().get(n, ()) for n in re.findall(r"\w+", query)))
        grouped = " ".join(re.findall(r"(?:by|on) \((.*?)\)", query))
        assert {*re.findall(r'(\w+)=~?"', query), *re.findall(r"\w+", grouped)} <= known, query
        for phases in re.findall(r'phase=~?"(.*?)"', query):
            assert set(phases.split("|")) <= set(get_args(Phase))


@pytest.mark.parametrize("folder", ["rules", "kubernetes/base"])
def test_the_rules_are_good(folder):
    policy = read_policy(Home(DEPLOY / folder), Config())
    assert all(rule.shadow for rule in policy.rules)
