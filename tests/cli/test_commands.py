"""Each command against a real worker."""

import io
import re
import shlex

from rich.console import Console

from orvanta.cli import terminal
from support.models import flows, message, parallel, process, script, signal, user
from support.waiting import eventually

APPROVAL = process(
    "p", user("approve", orvanta_candidateGroups="sales"), flows("start > approve > end")
)


def dividing(source="def main(n):\n    print('dividing')\n    return {'share': 10 / n}"):
    return process("p", script("divide", source, orvanta_retries=0), flows("start > divide > end"))


def failed(cli):
    started = cli.json("start", "p", "--var", "n=0")
    return cli.json("wait", started["id"], status=1)


def waiting(cli, *arguments):
    key = cli.json("start", "p", *arguments)["id"]
    eventually(lambda: cli.json("user-tasks", "--instance", key))
    return key


def test_start_and_wait_give_the_result(cli):
    assert cli.deploy(dividing()).out == "Deployed p version 1\n"
    file = cli.save("vars.json", '\ufeff{"n": 1, "note": "kept"}\r\n')
    arguments = ["--vars", file, "--var", "n=4", "--business-key", "007", "--idempotency-key", "k"]
    key = cli("start", "p", *arguments).out.split()[0]
    assert cli.json("start", "p", *arguments)["id"] == key
    done = cli.json("wait", key, "--timeout", "PT2M")
    assert (done["result"], done["business_key"]) == ({"n": 4, "note": "kept", "share": 2.5}, "007")
    assert cli.json("instance", key) == done
    assert re.search(r"divide +completed", cli("history", key).out)
    assert re.search(r"divide +1 +completed +orvanta.python3", cli("jobs", "--process", "p").out)


def test_run_uses_the_configured_workers_and_prints_only_json(cli, tmp_path):
    model = cli.save("m.bpmn", dividing())
    assert cli.json("run", model, "--var", "n=5")["result"]["share"] == 2
    assert cli.json("run", model, "--var", "n=0", status=1)["status"] == "incident"
    assert {job["worker"] for job in cli.json("jobs")} == {"cli@test"}
    assert "has only p" in cli("run", model, "--process", "q", status=2).err
    assert not (tmp_path / ".orvanta").exists()


def test_a_refusal_is_one_line_on_standard_error(cli):
    output = cli("show", "nothing", "--json", status=1)
    assert (output.out, output.err) == ("", "error: there is no instance 'nothing'\n")


def test_wait_that_times_out_says_what_is_awaited(cli):
    cli.deploy(APPROVAL)
    assert "waits for user task" in cli("wait", waiting(cli), "--timeout", "0.05", status=1).err


def test_show_gives_incidents_with_stacks_the_timeline_and_job_logs(cli):
    cli.deploy(dividing())
    instance = failed(cli)
    text = cli("show", instance["id"]).out
    assert f"orvanta retry {instance['incidents'][0]['id']}" in text
    for part in ('activity_failed at "divide"', "line 3, in main", "| dividing", "Timeline"):
        assert part in text
    shown = cli.json("show", instance["id"])
    assert (shown["instance"], shown["jobs"][0]["log"]) == (instance, "dividing\n")
    assert shown["history"] == cli.json("history", instance["id"])


def test_the_commands_that_show_suggests_finish_the_instance(cli):
    waits = [user("u"), message("m", "it's paid"), signal("s", "go"), parallel("a"), parallel("z")]
    routes = flows("start > a > u > z > end", "a > m > z", "a > s > z", "a > z")
    cli.deploy(process("p", waits, routes))
    key = waiting(cli)
    text = cli("show", key).out
    assert re.search(r"Open joins\n  z +reached by a_z", text)
    assert re.search(r'm +waits for the message "it\'s paid"', text)
    suggested = re.findall(r"^  orvanta (.+)", text, re.M)
    assert len(suggested) == 3
    for command in suggested:
        cli(*shlex.split(command))
    assert cli.json("wait", key)["status"] == "completed"


def test_users_text_is_neither_markup_nor_an_escape_code(cli):
    text = "[red]:smile:[/oops]\x1b[2J\x9b\u202e"
    source = "def main(text):\n    print(text)\n    raise ValueError(text)"
    cli.deploy(dividing(source))
    key = cli.json("start", "p", "--var", f"text={text}", "--business-key", text)["id"]
    assert cli.json("wait", key, status=1)["variables"] == {"text": text}
    outputs = [cli("show", key), cli("instances"), cli("incidents"), cli("show", key, "--json")]
    for output in (*outputs, cli("start", text, status=1)):
        assert "[red]:smile:[/oops]" in output.out + output.err
        assert not re.search("[\x1b\x9b\u202e]", output.out + output.err)


def test_a_listing_says_when_more_remain_and_how_to_get_them(cli):
    cli.deploy(APPROVAL)
    keys = [cli.json("start", "p")["id"] for _ in range(4)][::-1]
    first = cli("instances", "--limit", "2")
    assert [line.split()[0] for line in first.out.splitlines()] == ["ID", *keys[:2]]
    second = cli("instances", "--limit", "2", *re.search(r"--after \w+", first.err)[0].split())
    assert ([line.split()[0] for line in second.out.splitlines()[1:]], second.err) == (keys[2:], "")
    assert [found["id"] for found in cli.json("instances", "--limit", "1", "--all")] == keys
    assert cli.json("instances", "--status", "cancelled") == []


def test_fix_and_retry_is_three_commands(cli):
    cli.deploy(dividing())
    keys = [failed(cli)["id"] for _ in range(3)]
    cli.deploy(dividing("def main(n): return {'share': 0}"))
    assert re.search(r"p +1 +2 +3 +3 +0 +yes", cli("rollup").out)
    assert "Would migrate 3 instances" in cli("migrate", "--process", "p", "--dry-run").out
    assert "can migrate" in cli("migrate", keys[0], "--dry-run").out
    assert {found["version"] for found in cli.json("instances")} == {1}
    assert cli.json("migrate", keys[0])["version"] == 2
    assert cli("migrate", "--process", "p").out == "Migrated 2 instances of p to version 2\n"
    assert cli("retry", "--process", "p").out == "Retried 3 incidents\n"
    assert [cli.json("wait", key)["result"]["share"] for key in keys] == [0, 0, 0]
    assert len(cli.json("incidents", "--status", "any")) == 3
    assert cli.json("retry-incidents") == cli.json("migrate-instances", "p")["migrated"] == []


def test_a_bulk_migration_draws_a_progress_bar_on_a_terminal(cli, monkeypatch):
    cli.deploy(APPROVAL)
    waiting(cli)
    cli.deploy(APPROVAL.replace("sales", "support"))
    screen = Console(file=io.StringIO(), force_terminal=True, width=100)
    monkeypatch.setattr(terminal, "console", lambda stderr: screen)
    assert len(cli.json("migrate", "--process", "p", "--dry-run")["migrated"]) == 1
    assert re.search("Checking.*1/1", screen.file.getvalue())


def test_a_refused_migration_gives_its_reasons_and_exits_with_1(cli):
    cli.deploy(APPROVAL)
    key = waiting(cli)
    cli.deploy(process("p", flows("start > end")))
    assert "element_removed" in cli("migrate", key, status=1).err
    assert "element_removed" in cli("migrate", "--process", "p", status=1).out
    assert "element_removed" in cli("rollup", "p").out


def test_an_incident_is_retried_with_new_variables_skipped_or_left_behind(cli):
    cli.deploy(dividing())
    retried, skipped, moved = (failed(cli) for _ in range(3))
    cli("set-variables", retried["id"], "--var", "n=2")
    cli("retry", retried["incidents"][0]["id"])
    cli("skip", skipped["incidents"][0]["id"], "--result", '{"share": 7}')
    cli("move-token", moved["id"], moved["tokens"][0]["id"], "end")
    results = [cli.json("wait", found["id"])["result"] for found in (retried, skipped, moved)]
    assert [result.get("share") for result in results] == [5, 7, None]


def test_a_user_task_is_claimed_released_and_completed_once(cli):
    cli.deploy(APPROVAL)
    key = waiting(cli)
    [task] = cli.json("user-tasks", "--candidate-group", "hr", "--candidate-group", "sales")
    assert "assigned to first" in cli("claim-task", task["id"], "first").out
    assert cli.json("user-tasks", "--unassigned") == []
    cli("complete-task", task["id"], "--user", "second", status=1)
    assert "unassigned" in cli("release-task", task["id"]).out
    cli("complete-task", task["id"], "--var", "ok=true")
    assert "already completed" in cli("complete-task", task["id"], status=1).err
    assert cli.json("wait", key)["result"] == {"ok": True}
    assert task["id"] in cli("user-tasks", "--status", "any").out


def test_history_names_the_actor_of_each_command(cli):
    cli.deploy(APPROVAL)
    key = waiting(cli)
    assert "suspended" in cli("suspend", key, "--actor", "night-shift").out
    assert "running" in cli("--actor", "day-shift", "resume", key).out
    assert "cancelled" in cli("cancel", key).out
    cli("wait", key, status=1)
    assert re.search(r"(?s)suspended +by night-shift.*resumed +by day-s", cli("history", key).out)


def test_a_message_with_no_catch_is_buffered(cli):
    assert cli("message", "paid", "--key", "42", "--ttl", "3600").out == "buffered\n"
    assert re.search(r"paid +42 ", cli("buffered-messages", "--not-expired").out)
    assert cli.json("buffered-messages", "--expired") == []


def test_a_process_is_archived_restored_pruned_and_deleted(cli):
    cli.deploy(process("p", flows("start > end")))
    cli("archive-process", "p")
    assert re.search(r"p +1 +yes", cli("processes").out)
    assert "archived" in cli("start", "p", status=1).err
    cli("unarchive-process", "p")
    cli("wait", cli.json("start", "p")["id"])
    assert cli.json("prune", "--older-than", "P1D") == 0
    assert cli("prune", "--older-than", "0", "--dry-run").out == "Would delete 1 instance\n"
    assert cli("prune", "--older-than", "0").out == "Deleted 1 instance\n"
    cli("delete-process", "p")
    assert cli.json("processes") == cli.json("instances") == []


def test_workspaces_are_kept_apart_and_can_lose_their_entitlement(cli):
    cli.deploy(APPROVAL)
    assert cli.json("processes", "--workspace", "other") == []
    assert "not entitled" in cli("--workspace", "other", "set-entitlement", "false").out
    assert "not entitled" in cli("deploy", "model.bpmn", "--workspace", "other", status=1).err
    assert re.search(r"^other +no$", cli("workspaces").out, re.M)
    cli("start", "p")


def test_db_upgrade_names_the_revision(cli):
    assert cli.json("db", "upgrade") in cli("db", "upgrade").out
