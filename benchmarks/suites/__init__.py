"""One module per suite, found by being here.

A suite defines ``jobs(settings)``, which yields `benchmarks.job.Job` objects. It only describes
them: loading data and importing optional libraries is left to each contender's ``prepare``.
"""

import importlib
import pkgutil
from dataclasses import replace

from benchmarks.job import Job, Settings


def all_jobs(settings: Settings) -> list[Job]:
    """Every suite's jobs, named ``suite.job``."""
    return [
        replace(job, name=f"{suite.name}.{job.name}")
        for suite in pkgutil.iter_modules(__path__)
        for job in importlib.import_module(f"{__name__}.{suite.name}").jobs(settings)
    ]
