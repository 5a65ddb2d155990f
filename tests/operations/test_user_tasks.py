"""Work for people."""

from datetime import timedelta

import pytest

from orvanta import ConflictError
from support.models import flows, parallel, process, user


@pytest.fixture
def tasks(box):
    parts = (
        user("mine", name="Mine", orvanta_assignee="${owner}", orvanta_dueDate="PT2H"),
        user("shared", orvanta_candidateUsers="ann, bob", orvanta_candidateGroups="${teams}"),
        user("audit", orvanta_candidateGroups="audit", inputs={"cents": "amount * 100"}),
    )
    chains = [f"split > {part.id}" for part in parts]
    box.deploy(process("order", parallel("split"), *parts, flows("start > split", *chains)))
    box.start("order", {"owner": "cy", "teams": ["sales", "ops"], "amount": 2})
    return {task.element_id: task for task in box.user_tasks()}


def test_a_task_has_its_assignee_candidates_due_date_and_inputs(box, tasks):
    mine, shared = tasks["mine"], tasks["shared"]
    assert (mine.name, mine.assignee, mine.due_date) == ("Mine", "cy", box.now + timedelta(hours=2))
    assert (shared.candidate_users, shared.candidate_groups) == (["ann", "bob"], ["sales", "ops"])
    assert tasks["audit"].inputs == {"cents": 200}


def test_tasks_are_found_by_person_group_and_due_date(box, tasks):
    def found(**filters):
        return sorted(task.element_id for task in box.user_tasks(**filters))

    assert found(assignee="cy") == ["mine"]
    assert found(unassigned=True) == ["audit", "shared"]
    assert found(candidate_user="bob") == found(candidate_group="ops") == ["shared"]
    assert found(candidate_group={"ops", "sales"}) == ["shared"]
    assert found(candidate_user="ann", candidate_group=["audit"]) == ["audit", "shared"]
    assert found(candidate_user="ops") == found(candidate_group=[]) == []
    assert found(due_before=box.now + timedelta(hours=3)) == ["mine"]
    assert found(due_before=box.now + timedelta(hours=1)) == []


def test_a_claimed_task_is_one_person_s_until_it_is_released(box, tasks):
    task = tasks["shared"]
    assert box.claim_task(task.id, "ann").assignee == "ann"
    assert box.claim_task(task.id, "ann").assignee == "ann"
    with pytest.raises(ConflictError, match='assigned to "ann"'):
        box.claim_task(task.id, "bob")
    with pytest.raises(ConflictError, match='assigned to "ann"'):
        box.complete_task(task.id, user="bob")
    assert box.acting(actor="boss").release_task(task.id).assignee is None
    box.claim_task(task.id, "bob")
    assert box.complete_task(task.id, {"ok": True}, user="bob").variables["ok"] is True
    assert [(e.event, e.actor, e.detail) for e in box.history(task.instance_id) if e.actor] == [
        ("claimed", "sandbox", {"user": "ann"}),
        ("released", "boss", {"user": "ann"}),
        ("claimed", "sandbox", {"user": "bob"}),
        ("submitted", "bob", {}),
    ]


@pytest.mark.parametrize("status", ["completed", "cancelled"])
def test_a_task_that_is_no_longer_open_says_why(box, tasks, stored, status):
    task = tasks["shared"]
    box.complete_task(task.id) if status == "completed" else box.cancel(task.instance_id)
    before = stored()
    for command in (box.complete_task, box.release_task, lambda id: box.claim_task(id, "ann")):
        with pytest.raises(ConflictError, match=f'"shared".* is already {status}'):
            command(task.id)
    assert stored() == before
