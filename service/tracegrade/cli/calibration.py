"""How `calibrate` reads in a terminal."""

from tracegrade.cli.shell import print_table, printable
from tracegrade.core.formats import moment, percent, spread
from tracegrade.features.calibration.agreement import MAX_PAIRS, Agreement, Calibration
from tracegrade.features.calibration.people import PeopleAgreement

_MAX_LISTED = 20


def print_calibration(report: Calibration) -> None:
    print(f"{report.grader}@{report.grader_version} against {report.against}\n")
    if report.compared:
        _print_agreement(report)
    else:
        print(f"Nothing was compared: {printable(report.why_none)}.")
        if report.against == "labels" and not report.undecided:
            draw = " ".join(["tracegrade review", *report.shadows[:1], "--draw 100"])
            print(f"`{draw}` picks samples to label; `tracegrade regrade` grades older ones.")
    if found := report.suggested_threshold:
        print(
            f"\n`threshold: {found.threshold:g}` best matches the {found.labels} samples. On those that it was "
            f"not chosen on, it agrees {_rate(found.held_out_agreement, found.held_out_interval)}, "
            f"against {percent(found.present_agreement)} now."
        )
        if not found.better:
            print("That is no clear gain, so leave the grader as it is.")
    if report.people and report.people.compared:
        _print_people(report.people)
    for one in report.corrected:
        print(f"\n{one.monitor}: the judge passes {_rate(one.judge_pass_rate, one.judge_interval)}.")
        basis = f"{one.labelled} of {one.drawn} randomly drawn samples are labelled"
        if one.pass_rate is None:
            print(f"No corrected rate yet: {basis}. `tracegrade review` draws and lists them.")
        else:
            print(f"Corrected, it is {_rate(one.pass_rate, one.interval)}; {basis}.")
    if check := report.judge_check:
        finding = {True: "the judge has drifted", False: "no drift", None: "too few verdicts to tell"}[
            check.drifted
        ]
        print(
            f"\nFixed set, {moment(check.time)}: {finding}. Agreement is {percent(check.agreement)} "
            f"on {check.compared}, and was {percent(check.first_agreement)}; "
            f"{check.now_failing} now fail and {check.now_passing} now pass."
        )


def _print_agreement(report: Calibration) -> None:
    matrix = report.confusion
    print_table(
        ["", f"{report.against}: pass", f"{report.against}: fail"],
        [
            [f"{report.grader}: pass", matrix.true_pass, matrix.false_pass],
            [f"{report.grader}: fail", matrix.false_fail, matrix.true_fail],
        ],
    )
    print()
    print_table(
        [
            "answering model",
            "compared",
            "agreement",
            "kappa",
            f"{report.grader} passes",
            f"{report.against} passes",
        ],
        [_row("all", report), *(_row(*item) for item in report.models.items())],
    )
    if report.undecided:
        print(f"{report.undecided} more were unknown or errors.")
    if report.capped:
        print(f"Only the newest {MAX_PAIRS:,} were compared.")
    if found := report.disagreements:
        print()
        print_table(
            ["id", "model", report.grader, report.against, "explanation"],
            (
                [one.unit_id, one.model, one.verdict, one.reference, one.explanation]
                for one in found[:_MAX_LISTED]
            ),
            f"Disagreements: {len(found)}" + (" (--json lists them all)" if len(found) > _MAX_LISTED else ""),
        )


def _print_people(people: PeopleAgreement) -> None:
    kappa = "" if people.kappa is None else f", with kappa {people.kappa:.3f}"
    print(
        f"\nPeople agree {percent(people.agreement)} on the {people.compared} that several labelled{kappa}."
    )
    if people.unsettled:
        print_table(
            ["id", "by", "label", "note"],
            (
                [label.unit_id, label.labelled_by, label.verdict, label.note]
                for sample in people.unsettled[:_MAX_LISTED]
                for label in sample.labels
            ),
            f"They differ on {len(people.unsettled)}. `tracegrade label ID pass|fail --settle` decides one.",
        )


def _rate(rate: float | None, interval: tuple[float, float] | None) -> str:
    return f"{percent(rate)} (95% CI {spread(interval)})" if interval else "nothing so far"


def _row(name: str, figures: Agreement) -> list[object]:
    kappa = None if figures.kappa is None else f"{figures.kappa:.3f}"
    rates = percent(figures.pass_rate), percent(figures.reference_pass_rate)
    return [name, figures.compared, percent(figures.agreement), kappa, *rates]
