"""What the model tests share."""

import os

from stylobate.tuple_mover import fill, mergeout, moveout, summaries


def seeds(usual_count):
    """STYLOBATE_MODEL_SEEDS asks for more, and STYLOBATE_MODEL_SEED says where they start."""
    first = int(os.environ.get("STYLOBATE_MODEL_SEED", 0))
    return range(first, first + int(os.environ.get("STYLOBATE_MODEL_SEEDS", usual_count)))


def before_each_publish(monkeypatch, action):
    """Call `action(task)` whenever a mover task has written its files and is about to commit."""
    for task in (moveout, mergeout, fill, summaries):

        def publish(*arguments, task=task, publish=task.publish, **options):
            action(task)
            return publish(*arguments, **options)

        monkeypatch.setattr(task, "publish", publish)
