"""Writes the dashboards. Usage: python -m deploy.grafana.generate"""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import RATIO, bars, board, curves, figure, rows

FOLDER = Path(__file__).with_name("dashboards")


def _trainer(name):
    return f'onceseen_{name}{{instance="$trainer", model=~"$model"}}'


def _learning():
    m = _trainer
    # Every comparison with NaN is false, so ">= -1" leaves out what is not measured.
    panels = [
        figure("Version", "The newest model.", m("model_version"), width=2),
        figure("Classes", "Classes learned.", m("classes"), width=2),
        figure("Accuracy", "On all probe images.", m("accuracy_ratio"), RATIO),
        figure("Forgetting", "Old classes' mean drop.", m("forgetting_ratio"), RATIO),
        figure("Probe", "Only eval gives true figures.", m("probe_info"), label="probe",
               width=2),
        figure("Probe images", "What the figures rest on.", m("probe_images")),
        figure("Unmeasured", "Classes that no figure here covers. Send eval photos of them.",
               m("unmeasured_classes"), red_from=1),
        figure("Release gate", "A held update waits for 'onceseen accept' or 'discard'.",
               m("update_held"), red_from=1, words=["open", "held"]),
        figure("Last success", "Since it last dealt with a batch, or had nothing to do.",
               f"time() - {m('last_success_timestamp_seconds')}", "s", red_from=3600),
        curves("Accuracy", "Choosing among all classes learned so far.", {
            "all classes": m("accuracy_ratio"),
            "worst class": m("worst_class_accuracy_ratio"),
            "mean over updates": m("average_incremental_accuracy_ratio"),
        }, RATIO, in_steps=True),
        curves("Forgetting", "A class's best earlier accuracy, minus its accuracy now.", {
            "mean": m("forgetting_ratio"),
            "worst class": m("worst_class_forgetting_ratio"),
            "budget for the mean": m("forgetting_budget_ratio"),
        }, RATIO, in_steps=True),
        bars("Most forgotten classes", "Send more photos of these.",
             f"sort_desc(topk(10, {m('class_forgetting_ratio')} >= -1))", "{{class}}"),
        bars("Least accurate classes", "'onceseen evaluate' shows what they are mistaken for.",
             f"sort(bottomk(10, {m('class_accuracy_ratio')} >= -1))", "{{class}}"),
        bars("Most forgotten batches", "By the classes that each introduced.",
             f"sort_desc(topk(10, {m('batch_forgetting_ratio')} >= -1))", "{{batch}}"),
        curves("Backlog", "What is not learned yet.", {
            "unread in the stream": m("stream_lag_records"),
            "waiting in the spool": m("waiting_images"),
        }, width=8),
        curves("Images by outcome", "In the last hour. 'onceseen status' explains skips.",
               {"{{outcome}}": f"increase({m('records_total')}[1h])"}, width=8),
        curves("Time per step", "Of the newest update.",
               {"{{step}}": m("step_duration_seconds")}, "s", width=8, in_steps=True),
        rows("Gate findings", "In the held update, or else in the newest one.",
             f"max by (kind, class, rival) ({m('gate_finding_ratio')})", "share", RATIO),
        _alerts('instance="$trainer"'),
    ]  # fmt: skip
    return board("learning", "learning", "trainer", "onceseen_trainer_info", False, panels)


def _objects():
    m = _trainer
    panels = [
        curves("Mean average precision", "On the eval photos.", {
            "mAP50": m("map50_ratio"), "mAP": m("map_ratio"), "forgetting": m("forgetting_ratio"),
        }, RATIO, in_steps=True),
        curves("Error in the count", "How many objects a photo's count is out by.",
               {"all objects": m("count_error_objects")}, in_steps=True),
        bars("Least precise classes", "Average precision over all overlaps.",
             f"sort(bottomk(10, {m('class_map_ratio')} >= -1))", "{{class}}"),
        bars("Worst counted classes", "How many objects a photo's count of each is out by.",
             f"sort_desc(topk(10, {m('class_count_error_objects')} >= -1))", "{{class}}", "none"),
        bars("Most forgotten classes", "The drop in average precision at half overlap.",
             f"sort_desc(topk(10, {m('class_forgetting_ratio')} >= -1))", "{{class}}"),
    ]  # fmt: skip
    return board("objects", "objects", "trainer", "onceseen_trainer_info", False, panels)


def _flaws():
    m = _trainer
    parts = "sum by (instance) (rate(onceseen_inspected_parts_total{}[$__rate_interval]))".format
    # Of the nodes that serve this trainer's model.
    own = f" and on (instance) (onceseen_node_info and on (home) {m('trainer_info')})"
    panels = [
        curves("Reject rate", "Flawed parts count too, so it lies above the budget.", {
            "{{instance}}": parts('{verdict="flawed"}') + f" / {parts('')}{own}",
            "budget": f"max(onceseen_model_reject_budget_ratio{own})",
        }, RATIO),
        curves("Parts inspected", "Per second.", {"{{instance}}": parts("") + own}, "reqps"),
        curves("Wrong verdicts", "On eval photos, or else on those that taught it.", {
            "missed flaws": m("missed_flaws_ratio"),
            "false alarms": m("false_alarms_ratio"),
            "forgetting": m("forgetting_ratio"),
        }, RATIO, in_steps=True),
        curves("AUROC", "How often a flawed part scores above a good one.",
               {"all products": m("auroc_ratio")}, RATIO, in_steps=True),
    ]  # fmt: skip
    return board("flaws", "flaws", "trainer", "onceseen_trainer_info", False, panels)


def _fleet():
    chosen, of_model = 'job="onceseen-edge", instance=~"$node"', 'model=~"$model"'

    def m(name, *more):
        return f"onceseen_{name}{{{', '.join([chosen, of_model, *more])}}}"

    def live(name, by, span="1h"):
        """Of what has had some feedback. A handful of answers would say nothing."""
        right, every = (
            f"sum by ({by}) (increase({m(name, *more)}[{span}]))"
            for more in (['outcome="right"'], [])
        )
        return f"{right} / ({every} >= 10)"

    def pictures(kind):
        return rate("camera_pictures_total", f'kind=~"{kind}"', by="camera")

    def rate(name, *more, by="instance"):
        return f"sum by ({by}) (rate({m(name, *more)}[$__rate_interval]))"

    def quantile(share, name, by="instance, le"):
        return f"histogram_quantile({share}, {rate(f'prediction_{name}_bucket', by=by)})"

    def unknown_share(by):
        unknown = rate("predictions_total", 'verdict="unknown"', by=by)
        return f"{unknown} / {rate('predictions_total', by=by)}"

    behind = (
        f"sum((onceseen:node_version{{{chosen}}} < bool on (home) group_left () "
        f"onceseen:trainer_version) unless on (job, instance, model) onceseen_model_pinned == 1)"
    )
    # With no trainer or no node to compare, there is no figure, which is not the same as 0.
    all_pinned = f"(1 - min({m('model_pinned')})) == 0"
    facts = f"{m('model_version')} * on (job, instance, model) group_left (provider, release) "
    panels = [
        figure("Nodes up", "Those that answer Prometheus.", f"sum(up{{{chosen}}})"),
        figure("Nodes down", "Those that do not.", f"sum(1 - up{{{chosen}}})", red_from=1),
        figure("Behind", "Not pinned, and not on their trainer's newest version.",
               f"{behind} or {all_pinned}", red_from=1),
        figure("Cannot sync", "The node's log says why.",
               f"sum({m('model_sync_failing')})", red_from=1),
        figure("Fell back to CPU", "Run 'onceseen doctor' on these.",
               f"sum({m('model_cpu_fallback')})", red_from=1),
        figure("Answers", "Over all nodes.", rate("predictions_total", by=""), "reqps"),
        figure("Latency", "The 95th percentile.", quantile(0.95, "duration_seconds", "le"), "s"),
        figure("Unknown", "Answers that match no class.", unknown_share(""), RATIO),
        rows("Nodes", "What each serves, and what really runs it.",
             f"max by (instance, model, provider, release) ({facts}onceseen_node_info)", "version"),
        _alerts(chosen),
        curves("Version served", "A flat line under a rising one is a node that is behind.", {
            "{{instance}}": m("model_version"), "trainer": "onceseen:trainer_version",
        }, in_steps=True),
        curves("Time since the last sync", "Since each node last knew that it was up to date.",
               {"{{instance}}": f"time() - {m('model_last_sync_timestamp_seconds')}"}, "s"),
        curves("Answers", "Per second.", {"{{instance}}": rate("predictions_total")}, "reqps"),
        curves("Latency", "The 95th percentile, from an image's arrival to its answer.",
               {"{{instance}}": quantile(0.95, "duration_seconds")}, "s"),
        curves("Unknown rate", "A rise means a new product, or a moved or dirty camera.",
               {"{{instance}}": unknown_share("instance")}, RATIO),
        curves("Confidence", "The median answer's.",
               {"{{instance}}": quantile(0.5, "confidence_ratio")}, RATIO),
        curves("Refused requests", "400 is a bad image, and 503 a busy node.",
               {"{{code}}": rate("refused_requests_total", by="code")}, "reqps"),
        curves("Swaps and refusals", "Versions in the last hour, over all nodes.", {
            "swapped in": f"sum(increase({m('model_swaps_total')}[1h]))",
            "refused": f"sum(increase({m('model_refusals_total')}[1h]))",
        }),
        "In use",
        curves("Live accuracy", "Of the answers that had feedback in the hour before.",
               {"{{model}}": live("feedback_total", "model")}, RATIO),
        curves("Live accuracy by version", "Compare a new version with the stable one here.",
               {"{{model}} v{{version}}": live("feedback_total", "model, version")}, RATIO),
        bars("Least accurate classes in use", "By the true class, over a day.",
             f"sort(bottomk(10, {live('class_feedback_total', 'class', '1d')}))", "{{class}}"),
        bars("Least accurate cameras", "Over a day.",
             f"sort(bottomk(10, {live('camera_feedback_total', 'camera', '1d')}))", "{{camera}}"),
        bars("Stillest cameras", "How long each one's picture has not changed.",
             f"sort_desc(topk(10, {m('camera_frozen_seconds')}))", "{{camera}}", "s"),
        curves("Dark and unknown pictures", "The ten cameras with the largest share.",
               {"{{camera}}": f"topk(10, {pictures('dark|unknown')} / {pictures('.*')})"}, RATIO),
        curves("Sharpness", "The ten lowest. A fall means dirt or a lost focus.", {
            "{{camera}}": f"bottomk(10, {rate('camera_sharpness_total', by='camera')}"
                          f" / {pictures('known|unknown')})",
        }),
    ]  # fmt: skip
    return board("fleet", "fleet", "node", 'up{job="onceseen-edge"}', True, panels)


def _alerts(chosen):
    firing = f'ALERTS{{alertname=~"Onceseen.*", {chosen}}}'
    query = f"max by (alertname, alertstate, instance) ({firing})"
    return rows("Alerts", "docs/reference/runbook.md says what to do about each.", query)


def dashboards():
    encoder = JSONEncoder(sort_keys=True, indent=1)
    boards = {"learning.json": _learning(), "objects.json": _objects(), "fleet.json": _fleet()}
    boards["flaws.json"] = _flaws()
    return {name: encoder.encode(made) + "\n" for name, made in boards.items()}


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text)
