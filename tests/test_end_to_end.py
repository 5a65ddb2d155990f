"""The whole product at once: PostgreSQL, Redis, separate prefork workers, a bare client, Flower."""

import json
import shutil
import subprocess
import sys

from support.cluster import Cluster
from support.programs import ROOT, require
from support.servers import Redis
from support.waiting import eventually

CLIENT = """
import json, pathlib, sys
from celery import Celery

app = Celery(broker=sys.argv[1], backend=sys.argv[1])
model = pathlib.Path("order/order-full.bpmn").read_text()
files = {f"scripts/{file.name}": file.read_text() for file in pathlib.Path("order/scripts").glob("*.*")}
app.send_task("orvanta.deploy", [model, files], queue="orvanta").get(timeout=120)
order = {"variables": {"amount": 640, "country": "FR"}, "business_key": "A-1001"}
job = app.send_task("orvanta.run", ["order-full"], order, queue="orvanta")
result = job.get(timeout=170)
assert not [name for name in sys.modules if name.startswith("orvanta")]
print(json.dumps({"task_id": job.id, "result": result}))
"""  # noqa: E501

# Put into the example's three parallel scripts, which then all run until the test lets them end.
HOLDS = {
    "charge.py": (
        "    print(",
        "    import os, time\n    while not os.path.exists('GATE'): time.sleep(0.02)\n",
    ),
    "reserve.ts": ("  return", "  while (!require('fs').existsSync('GATE')) Bun.sleepSync(20);\n"),
    "label.sh": ("checksum=", "until [ -e 'GATE' ]; do sleep 0.05; done\n"),
}


def copy_example(folder, gate):
    shutil.copytree(ROOT / "examples" / "order", folder / "order")
    for name, (place, hold) in HOLDS.items():
        script = folder / "order" / "scripts" / name
        before, found, after = script.read_text().partition(place)
        assert found
        script.write_text(before + hold.replace("GATE", str(gate)) + found + after)


def test_an_order_from_a_bare_client_survives_sigkill_and_shows_in_flower(postgres, tmp_path):
    require("bun")
    gate = tmp_path / "gate"
    copy_example(tmp_path, gate)
    with (
        Redis() as broker,
        Cluster(postgres.create_database(), broker.url, tmp_path, lease_seconds=5) as cluster,
    ):
        flower = cluster.flower()
        queues = {"engine": "orvanta", "python": "orvanta.python3"}
        queues["others"] = "orvanta.bun,orvanta.bash"
        for name, served in queues.items():
            cluster.worker(name, "-Q", served, "--pool=prefork", wait=False)
        cluster.await_ready(*queues)
        client = subprocess.Popen(
            [sys.executable, "-c", CLIENT, broker.url], cwd=tmp_path, stdout=subprocess.PIPE
        )
        try:
            key = drive(cluster, gate, flower)
            answer = json.loads(client.communicate(timeout=60)[0])
        finally:
            client.kill()

        result = answer["result"]
        assert result.pop("tracking").startswith("FR-")
        assert result == {
            "amount": 640,
            "country": "FR",
            "tax": 128,
            "total": 768,
            "warehouse": "Lyon",
            "payment": "invoice",
            "days_to_pay": 14,
            "paid": 768,
            "carrier": "rail",
        }
        events = cluster.engine.history(key)
        completed = [event.element_id for event in events if event.event == "completed"]
        assert len(completed) == len(set(completed))
        assert {"declined", "paid", "grace", "dispatch", "shipped"} <= set(completed)
        began, ended = (event.at for event in events if event.element_id == "grace")
        assert (ended - began).total_seconds() >= 1
        [charge] = cluster.engine.jobs(element_id="charge")
        assert charge.worker == "replacement@test"

        def states():
            tasks = flower("tasks").values()
            return {(t["name"], t["state"]) for t in tasks if t["root_id"] == answer["task_id"]}

        expected = {
            ("orvanta.run", "SUCCESS"),
            ("orvanta.pass:order-full", "SUCCESS"),
            ("orvanta.job.python3:order-full.price", "SUCCESS"),
            ("orvanta.job.bun:order-full.reserve", "SUCCESS"),
            ("orvanta.job.bash:order-full.label", "SUCCESS"),
            ("orvanta.job.python3:order-full.charge", "FAILURE"),
            ("orvanta.job.python3:order-full.invoice", "SUCCESS"),
        }
        eventually(lambda: expected <= states())
        tasks = flower("tasks")
        assert "card_declined" in tasks[charge.task_id]["exception"]
        assert tasks[tasks[charge.task_id]["parent_id"]]["name"] == "orvanta.pass:order-full"


def drive(cluster, gate, flower):
    """Take the order through each of its waits, and give its id."""

    def ask(operation, *args, **kwargs):
        return cluster.call(operation, *args, **kwargs).get(timeout=60)

    def running():
        return {job.queue for job in cluster.engine.jobs(status="running")}

    three = {"orvanta.python3", "orvanta.bun", "orvanta.bash"}
    eventually(lambda: running() == three, timeout=120)
    # Workers send events in batches, and those of the last moment die with them.
    [price], [charge] = (cluster.engine.jobs(element_id=name) for name in ("price", "charge"))

    def is_reported():
        tasks = flower("tasks")
        ended = [price.task_id, tasks.get(charge.task_id, {}).get("parent_id")]
        return all(tasks.get(task_id, {}).get("state") == "SUCCESS" for task_id in ended)

    eventually(is_reported)
    cluster.kill("python")
    cluster.processes["python"].wait()
    gate.touch()
    cluster.worker("replacement", "-Q", "orvanta.python3")

    [instance] = cluster.engine.instances()
    eventually(
        lambda: [t.element_id for t in cluster.engine.instance(instance.id).tokens] == ["paid"],
        timeout=90,
    )
    delivery = ask("message", "payment-received", {"paid": 768}, correlation_key="A-1001")
    assert delivery == {"status": "delivered", "instance_ids": [instance.id]}
    [task] = eventually(lambda: cluster.engine.user_tasks(candidate_group="warehouse"), timeout=60)
    ask("complete_task", task.id, {"carrier": "rail"})
    return instance.id
