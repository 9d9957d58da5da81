"""One module per suite, found by being here.

A suite defines ``jobs(settings)``, which yields `benchmarks.job.Job` objects. It only describes
them: loading data and importing optional libraries is left to each contender's ``prepare``.
"""

import importlib
import pkgutil
from dataclasses import replace

from benchmarks.job import Job, Settings


def all_jobs(settings: Settings) -> list[Job]:
    """Every suite's jobs, named ``suite.job``. In a quick run they all share their processes."""
    return [
        replace(
            job,
            name=f"{suite.name}.{job.name}",
            shares_processes=job.shares_processes or settings.quick,
        )
        for suite in pkgutil.iter_modules(__path__)
        for job in importlib.import_module(f"{__name__}.{suite.name}").jobs(settings)
    ]
