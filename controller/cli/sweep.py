"""pinchlab sweep."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from pinchlab._errors import InputError
from pinchlab.controller.cli.output import (
    JsonFlag,
    OutOption,
    SetOption,
    cancel_on_signals,
    new_folder,
    print_json,
    stdout,
)

commands = typer.Typer()


@commands.command()
def sweep(
    rig: Annotated[Path, typer.Option("--rig", metavar="RIG.yaml", help="The rig file.")],
    out: OutOption = None,
    stops: Annotated[
        int | None, typer.Option(min=5, max=10_000, help="Make exactly this many stops.")
    ] = None,
    precision_db: Annotated[
        float | None,
        typer.Option(help="Or add stops, up to 100, until every curve has this sd (0.5)."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the sweep in --out.")
    ] = False,
    overrides: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure every client's SNR along the guide, into sweep.csv and calibration.json."""
    cancel = cancel_on_signals()
    from pinchlab._settings import load_yaml
    from pinchlab.controller.cli.progress import RunProgress
    from pinchlab.controller.experiment.lone_sweep import sweep_settings, sweep_to_folder
    from pinchlab.controller.records.folder import CALIBRATION, SWEEP
    from pinchlab.controller.settings.rig import RigSettings

    if resume and not out:
        raise InputError("--resume needs --out, the folder of the sweep to go on with")
    folder, settings = out or new_folder("sweep"), load_yaml(rig, RigSettings, overrides or ())
    wanted = None if stops is precision_db is None else sweep_settings(stops, precision_db)
    with RunProgress() as progress:
        readings, calibration = sweep_to_folder(
            settings,
            wanted,
            folder,
            resume=resume,
            emit=lambda event, fields: progress({"event": event, **fields}),
            cancel=cancel,
        )
    kind, made = "mock" if settings.mock else "real", len(set(readings.x_m.tolist()))
    verdicts = {name: fit.verdict for name, fit in calibration.clients.items()}
    if as_json:
        files = {"sweep": folder / SWEEP, "calibration": folder / CALIBRATION}
        print_json(
            {"rig": kind, "stops": made, "verdicts": verdicts, "warnings": progress.said, **files}
        )
        return
    tally = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts.values()).items())
    stdout.print(f"{made} stops on the {kind} rig. Model: {calibration.model}. Clients: {tally}.")
    stdout.print(f"Saved in {folder}. For the details: pinchlab calibrate {folder / SWEEP}")
