"""A job's body, as it runs on a node. It knows nothing of Ray, and is safe to enter again."""

import socket

from blur.support.errors import InputError, WorkError, explain, is_disk_full
from detector.metrics.coco import evaluate
from detector.metrics.reference import pycocotools_metrics
from sweep.trials.job import Job, Report, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.trained import Trained


def work(job: Job, files: NodeFiles, report: Report) -> None:
    """Report a failure that would only happen again. Raise any other, to be retried."""
    try:
        _check_storage(job)
        with job.train(job, files, report) as model:
            end = _score(job, model)
    except InputError as error:
        end = Update("refused", cause=str(error))
    except WorkError as error:
        end = Update("failed", cause=str(error))
    except OSError as error:
        if not is_disk_full(error):
            raise
        end = Update("failed", cause=explain(error))
    report(end)


def _check_storage(job: Job) -> None:
    if not (storage := job.storage.store).has(job.probe):
        raise InputError(
            f"The node {socket.gethostname()} does not share {storage} with the driver. "
            "Give --storage a folder that all nodes mount, or s3://bucket/prefix."
        )


def _score(job: Job, model: Trained) -> Update:
    records = job.records_in(job.storage)
    frames, ids = job.dataset.splits[job.split], job.dataset.category_ids
    if job.scored:
        matches = model.held_out_matches(job.scored.frames, ids)
        model.save(lambda: records.save_fold(matches))
    found = list(model.detect(frames))
    evaluation = evaluate(frames, ids, found)
    if job.split == "test":
        evaluation = evaluation._replace(metrics=pycocotools_metrics(frames, ids, found))
    model.save(lambda: records.save_evaluation(job.split, found, evaluation))
    return Update("done", records.history(), evaluation.metrics)
