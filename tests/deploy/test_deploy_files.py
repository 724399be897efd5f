"""What the platforms' validators, which `deploy/validate` runs, do not look at."""

import re
from pathlib import Path

import pytest
import yaml

import daskmm
from daskmm.jobs.config.methods import check_options

DEPLOY = Path(__file__).parents[2] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
MANIFESTS = [
    manifest
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
]


def of_kind(kind):
    return [manifest for manifest in MANIFESTS if manifest["kind"] == kind]


PODS = [
    *(deployment["spec"]["template"] for deployment in of_kind("Deployment")),
    *(job["spec"]["jobTemplate"]["spec"]["template"] for job in of_kind("CronJob")),
]
CONTAINERS = [*COMPOSE["services"].values(), *(pod["spec"]["containers"][0] for pod in PODS)]


def test_compose_exposes_nothing():
    for service in COMPOSE["services"].values():
        assert not {"ports", "network_mode"} & service.keys()
        assert {COMPOSE["networks"][name]["internal"] for name in service["networks"]} == {True}


def test_kubernetes_exposes_nothing():
    assert {service["spec"]["type"] for service in of_kind("Service")} == {"ClusterIP"}
    assert not of_kind("Ingress")
    (policy,) = of_kind("NetworkPolicy")
    for pod in PODS:
        assert (
            policy["spec"]["podSelector"]["matchLabels"].items()
            <= pod["metadata"]["labels"].items()
        )
        assert "hostNetwork" not in pod["spec"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]


def test_the_image_is_this_version_and_not_root():
    assert {container["image"] for container in CONTAINERS} == {f"daskmm:{daskmm.__version__}"}
    user = re.findall(r"(?m)^USER (\d+)", (DEPLOY / "Dockerfile").read_text())[-1]
    assert int(user) > 0


@pytest.mark.parametrize("command", [container["command"] for container in CONTAINERS], ids=str)
def test_each_command_line_parses(command):
    from distributed.cli import dask_scheduler, dask_worker
    from typer.main import get_command

    from daskmm.cli.main import app

    verbs = {
        "scheduler": dask_scheduler.main,
        "worker": dask_worker.main,
        "run": get_command(app).commands["run"],
    }
    given = verbs[command[1]].make_context(command[1], command[2:]).params
    assert not given.get("preload_argv")  # Where Dask puts the options that it does not know.
    assert given.get("scheduler") or command[1] == "scheduler"
    assert command[0] == "daskmm" or given["dashboard_address"].startswith("127.0.0.1:")


def test_every_scheduled_run_compacts():
    unit = (DEPLOY / "systemd/daskmm.service").read_text()
    commands = [line.split() for line in re.findall(r"(?m)^ExecStart=(.*)", unit)]
    commands += [container["command"] for container in CONTAINERS]
    assert ["--compact" in command for command in commands if command[1] == "run"] == [True] * 3


def test_the_composed_watch_outwaits_writers_that_it_cannot_see():
    assert "--settle=60" in COMPOSE["services"]["workflow"]["command"]


def test_the_cronjobs_workflow_is_valid(tmp_path):
    (text,) = (
        c["data"]["workflow.toml"] for c in of_kind("ConfigMap") if "workflow.toml" in c["data"]
    )
    (tmp_path / "w.toml").write_text(text)
    workflow = daskmm.Workflow.from_file(tmp_path / "w.toml")
    check_options(workflow._plan)
    assert all(path.startswith("/data/") for path in (workflow.stream, workflow.store))
