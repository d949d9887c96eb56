from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def coco_ap(annotations, results):
    """AP as a user would check it, with nothing of ours."""
    truth = COCO(str(annotations))
    judge = COCOeval(
        truth, truth.loadRes(results if isinstance(results, list) else str(results)), "bbox"
    )
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return 100 * judge.stats[0]
