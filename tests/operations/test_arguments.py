"""Every argument of every operation refuses nonsense, with an error of Orvanta's own."""

import inspect

import pytest

from orvanta import DeploymentError, InvalidArgumentError, NotFoundError, OrvantaError
from orvanta.engine import OPERATIONS
from support.models import flows, parallel, process, user

MODEL = process(
    "order",
    parallel("split"),
    user("check"),
    user("broken", inputs={"a": "missing"}),
    flows("start > split > check", "split > broken"),
)
WRONG = [object(), [object()], {1: object()}, 1j]
"""No argument can be one of these."""
ODD = [None, "", "a\0b", "\ud800", "x" * 300, -1, 10**30, 1.5, float("nan"), True, "P99999999Y", {}]
"""Some arguments can be one of these."""


@pytest.fixture
def right(box):
    box.deploy(MODEL)
    order = box.start("order")
    box.deploy(MODEL.replace('id="check"', 'id="check" name="2"'))
    return {
        "source": MODEL,
        "process": "order",
        "instance_id": order.id,
        "incident_id": order.incidents[0].id,
        "task_id": box.user_tasks()[0].id,
        "token_id": order.tokens[0].id,
        "element_id": "check",
        "variables": {},
        "name": "paid",
        "user": "ann",
        "entitled": True,
        "older_than": 0,
    }


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_bad_argument_is_refused_before_anything_changes(box, stored, right, name):
    operation, before = getattr(box, name), stored()
    parameters = inspect.signature(operation).parameters
    required = {key: right[key] for key, p in parameters.items() if p.default is p.empty}
    for key in parameters:
        for value in WRONG:
            with pytest.raises(DeploymentError if name == "deploy" else InvalidArgumentError):
                operation(**required | {key: value})
    assert stored() == before
    crashes = []
    for key in parameters:
        for value in ODD:
            try:
                operation(**required | {key: value})
            except OrvantaError as error:
                if type(error).__name__ == "DatabaseUnavailableError":
                    crashes.append((key, value, error))
            except Exception as error:
                crashes.append((key, value, error))
    assert crashes == []


@pytest.mark.parametrize(
    ("attempt", "error", "text"),
    [
        (lambda e: e.instances(status="runing"), InvalidArgumentError, "status must be one of run"),
        (lambda e: e.instances(page_size=1001), InvalidArgumentError, "page_size .* 1 to 1000"),
        (lambda e: e.instances(started_after="May"), InvalidArgumentError, "started_after.*'May'"),
        (lambda e: e.instances(after="2"), InvalidArgumentError, "after must be the id"),
        (lambda e: e.jobs(after="2"), InvalidArgumentError, "after must be the id"),
        (lambda e: e.prune("30 days"), InvalidArgumentError, "older_than.*ISO 8601"),
        (lambda e: e.prune(-1), InvalidArgumentError, "older_than"),
        (lambda e: e.prune(0, dry_run="no"), InvalidArgumentError, "dry_run must be true or false"),
        (
            lambda e: e.start("order", {"a": print}),
            InvalidArgumentError,
            'variable "a" is not JSON',
        ),
        (lambda e: e.start("ordre"), NotFoundError, '"ordre" is not deployed'),
        (lambda e: e.retry_incidents(process="ordre"), NotFoundError, '"ordre" is not deployed'),
        (lambda e: e.retry("nope"), NotFoundError, "no incident 'nope'"),
        (lambda e: e.retry(e.user_tasks()[0].id), NotFoundError, "no incident"),
        (lambda e: e.complete_task(e.incidents()[0].id), NotFoundError, "no user task"),
        (lambda e: e.retry(e.incidents()[0]), InvalidArgumentError, "must be text, not Incident"),
        (
            lambda e: e.message("m", instance_id="a", correlation_key="b"),
            InvalidArgumentError,
            "not both",
        ),
    ],
)
def test_an_error_names_its_cause(box, right, attempt, error, text):
    with pytest.raises(error, match=text):
        attempt(box)
