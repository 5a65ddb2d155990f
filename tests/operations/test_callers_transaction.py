"""`start`, `message` and `complete_task` inside the application's own transaction."""

import contextlib

import pytest
from sqlalchemy import create_engine, event, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from orvanta import ConfigurationError, ConflictError, InvalidArgumentError, NotFoundError
from orvanta.testing import Sandbox
from support.models import flows, message, process, user

MODEL = process("order", user("check"), message("paid", "paid"), flows("start > check > paid"))


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "shop_orders"
    id: Mapped[int] = mapped_column(primary_key=True)


@pytest.fixture
def orders(sql):
    Base.metadata.create_all(sql)

    def count():
        with sql.connect() as connection:
            return connection.scalar(select(func.count(Order.id)))

    yield count
    Base.metadata.drop_all(sql)


@pytest.fixture(params=["core", "session", "session's connection"])
def transaction(request, sql):
    """Gives what the application commits or rolls back, and what it hands to Orvanta."""

    @contextlib.contextmanager
    def opened():
        with sql.connect() if request.param == "core" else Session(sql) as own:
            yield own, own.connection() if request.param == "session's connection" else own

    return opened


@pytest.mark.parametrize("row_first", [True, False])
def test_an_application_row_and_its_process_commit_together_or_not_at_all(
    box, transaction, orders, stored, heard, row_first
):
    box.deploy(MODEL)
    steps = (
        lambda c: box.start("order", business_key="k", idempotency_key="a", connection=c),
        lambda c: box.complete_task(box.user_tasks()[0].id, {"ok": True}, connection=c),
        lambda c: box.message("paid", correlation_key="k", idempotency_key="b", connection=c),
    )
    for done, step in enumerate(steps):
        for commits in (False, True):
            before, told = stored(), list(heard)
            with transaction() as (own, connection):
                actions = [lambda c: own.execute(Order.__table__.insert()), step]
                for action in actions if row_first else reversed(actions):
                    action(connection)
                assert (stored(), heard, orders()) == (before, told, done)
                own.commit() if commits else own.rollback()
            box.advance()
            assert orders() == done + commits
            assert commits or (stored(), heard) == (before, told)
    (order,) = box.instances()
    assert order.result == {"ok": True}
    assert heard == box.history(order.id)


def test_work_in_a_savepoint_that_rolls_back_is_never_announced(box, sql, orders, heard, caplog):
    box.deploy(MODEL)
    caplog.set_level("INFO", "orvanta")
    with sql.begin() as connection:
        kept = box.start("order", connection=connection)
        savepoint = connection.begin_nested()
        dropped = box.start("order", connection=connection)
        savepoint.rollback()
    box.advance()
    assert {told.instance_id for told in heard} == {i.id for i in box.instances()} == {kept.id}
    assert kept.id in caplog.text
    assert dropped.id not in caplog.text


def test_several_operations_in_one_transaction_see_each_other(box, sql):
    box.deploy(process("order", message("paid", "paid"), flows("start > paid")))
    with sql.begin() as connection:
        order = box.start("order", idempotency_key="a", connection=connection)
        assert box.start("order", idempotency_key="a", connection=connection).id == order.id
        box.message("paid", {"n": 1}, instance_id=order.id, connection=connection)
    box.advance()
    assert box.instance(order.id).result == {"n": 1}


def test_a_refusal_leaves_the_transaction_usable(box, sql, orders):
    box.deploy(MODEL)
    box.start("order")
    task = box.user_tasks()[0]
    with sql.begin() as connection:
        connection.execute(Order.__table__.insert())
        with pytest.raises(NotFoundError):
            box.start("unknown", idempotency_key="a", connection=connection)
        box.complete_task(task.id, connection=connection)
        with pytest.raises(ConflictError, match="already completed"):
            box.complete_task(task.id, connection=connection)
    assert orders() == len(box.user_tasks(status="completed")) == 1


def test_a_connection_that_commits_each_statement_is_refused(box, sql):
    box.deploy(MODEL)
    connection = sql.connect().execution_options(isolation_level="AUTOCOMMIT")
    with connection, pytest.raises(InvalidArgumentError, match="AUTOCOMMIT"):
        box.start("order", connection=connection)
    assert box.instances() == []


def test_a_connection_to_another_database_is_refused(box, tmp_path):
    box.deploy(MODEL)
    url = f"sqlite:///{tmp_path / 'other.db'}"
    with Sandbox(database_url=url) as other:
        other.deploy(MODEL)
    engine = create_engine(url)
    with engine.begin() as connection, pytest.raises(ConfigurationError, match="does not lead"):
        box.start("order", connection=connection)
    engine.dispose()


def test_a_snapshot_that_could_miss_a_waiting_catch_is_refused(postgres):
    url = postgres.create_database()
    engine = create_engine(url.replace(":", "+psycopg:", 1), isolation_level="REPEATABLE READ")
    with Sandbox(database_url=url) as box:
        box.deploy(MODEL)
        with engine.begin() as connection:
            order = box.start("order", connection=connection)
            box.message("paid", instance_id=order.id, connection=connection)
            with pytest.raises(InvalidArgumentError, match="READ COMMITTED"):
                box.message("paid", correlation_key="k", connection=connection)
    engine.dispose()


def test_the_first_use_of_a_database_may_be_inside_a_transaction(database_url):
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    Base.metadata.create_all(engine)
    with Sandbox(database_url=database_url) as box:
        with engine.begin() as connection:
            connection.execute(Order.__table__.insert())
            box.message("paid", correlation_key="k", connection=connection)
        assert len(box.buffered_messages()) == 1
    engine.dispose()


def test_a_sqlite_engine_that_opens_its_own_transactions_is_joined(tmp_path):
    """SQLAlchemy's manual recommends this set-up, whose driver looks as if it autocommits."""
    url = f"sqlite:///{tmp_path / 'shop.db'}"
    engine = create_engine(url, connect_args={"isolation_level": None})
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    with Sandbox(database_url=url) as box:
        box.deploy(MODEL)
        with engine.connect() as connection:
            box.start("order", connection=connection)
            connection.rollback()
            kept = box.start("order", connection=connection)
            connection.commit()
        assert [instance.id for instance in box.instances()] == [kept.id]
    engine.dispose()


def test_the_connection_may_have_another_postgresql_driver(postgres):
    url = postgres.create_database()
    engine = create_engine(url.replace(":", "+pg8000:", 1))
    with Sandbox(database_url=url) as box:
        box.deploy(MODEL)
        with engine.begin() as connection:
            order = box.start("order", business_key="k", idempotency_key="1", connection=connection)
            box.message("paid", {"rate": "5% :x"}, correlation_key="k", connection=connection)
        box.advance()
        [task] = box.user_tasks()
        with engine.begin() as connection:
            box.complete_task(task.id, connection=connection)
        box.advance()
        assert box.instance(order.id).result == {"rate": "5% :x"}
    engine.dispose()
