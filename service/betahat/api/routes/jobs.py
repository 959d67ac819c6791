"""/jobs: follow and cancel trainings."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from betahat.api.parameters import Listing, PagingDep
from betahat.api.problems import Problem, problem_of, problems
from betahat.api.services import ServicesDep
from betahat.store import jobs as stored

router = APIRouter(prefix="/jobs", tags=["Jobs"])

JobId = Annotated[str, Path(description="A job's id, from POST /train or GET /jobs.")]


class Job(BaseModel):
    id: str
    state: stored.State
    progress: float = Field(description="From 0 to 1.")
    stage: str | None = Field(description="What the training is doing, or was doing when it stopped.")
    model: str | None = Field(description="The model's id, once the job has succeeded.")
    error: Problem | None = Field(description="Why it failed: what a waiting caller would have been told.")
    name: str | None = Field(description="The name that the model is trained under.")
    dataset: str
    attempts: int = Field(description="More than 1 if a server died while it ran the job.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobList(Listing[Job]):
    """A page of jobs."""


def described(job: stored.Job) -> Job:
    return Job.model_validate(vars(job) | {"error": job.error and problem_of(job.error)})


@router.get("", summary="List jobs")
def list_jobs(
    services: ServicesDep,
    paging: PagingDep,
    state: Annotated[stored.State | None, Query(description="Only those in this state.")] = None,
) -> JobList:
    """Every training is a job, whether or not its caller waited. Finished jobs expire; their models stay."""
    page = services.store.jobs.page(paging.limit, paging.cursor, state)
    return JobList(items=[described(job) for job in page.items], next=page.next)


@router.get("/{id}", summary="Get a job", responses=problems(404))
def get_job(services: ServicesDep, id: JobId) -> Job:
    """Its state, stage and progress, and in the end its model's id or its error."""
    return described(services.store.jobs.get(id))


@router.post("/{id}/cancel", summary="Cancel a job", responses=problems(404, 409))
def cancel_job(services: ServicesDep, id: JobId) -> Job:
    """Stops a queued or running training; it stores no model. A job that has succeeded or failed is a 409."""
    return described(services.store.jobs.cancel(id))
