"""How `calibrate` reads in a terminal."""

from tracegrade.cli.shell import print_table
from tracegrade.core.formats import moment, percent, spread
from tracegrade.features.calibration.agreement import MAX_PAIRS, Agreement, Calibration

_MAX_LISTED = 20


def print_calibration(report: Calibration) -> None:
    print(f"{report.grader}@{report.grader_version} against {report.against}\n")
    if report.compared:
        _print_agreement(report)
    elif report.against == "labels":
        print("No sample has both a label and a verdict from this version.")
        print(
            "`tracegrade review --draw 100` picks samples to label; `tracegrade regrade` grades older ones."
        )
    else:
        print("No sample has verdicts from both. Put them in one monitor, or run `tracegrade regrade`.")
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


def _rate(rate: float | None, interval: tuple[float, float] | None) -> str:
    return f"{percent(rate)} (95% CI {spread(interval)})" if interval else "nothing so far"


def _row(name: str, figures: Agreement) -> list[object]:
    kappa = None if figures.kappa is None else f"{figures.kappa:.3f}"
    rates = percent(figures.pass_rate), percent(figures.reference_pass_rate)
    return [name, figures.compared, percent(figures.agreement), kappa, *rates]
