"""The jobs as Celery tasks. Redis only carries messages: nothing is lost with it."""

import logging

from celery import Celery
from django.conf import settings
from kombu.exceptions import OperationalError

from portal import jobs

TICK_SECONDS = 5

app = Celery("claimwatch", broker=settings.REDIS_URL)
app.conf.update(
    task_ignore_result=True,
    worker_prefetch_multiplier=1,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"socket_connect_timeout": 5},
    beat_scheduler="celery.beat:Scheduler",  # keeps no file
    beat_schedule={"tick": {"task": "claimwatch.tick", "schedule": TICK_SECONDS, "options": {"expires": 60}}},
)

_tasks = {name: app.task(job, name=f"claimwatch.{name}") for name, job in jobs.JOBS.items()}


def send_job(name: str, row_id: int) -> None:
    try:
        _tasks[name].apply_async([row_id], retry=False)
    except OperationalError as error:
        logging.getLogger(__name__).warning("Redis is unreachable, so the job waits for a later tick: %s", error)


def _tick() -> None:
    jobs.tick(send_job)


tick_task = app.task(_tick, name="claimwatch.tick")
