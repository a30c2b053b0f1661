import pinchlab

with pinchlab.open_rig("rig.yaml", changes={"physics.clients": 6}) as rig:
    sweep = pinchlab.sweep(rig, out="my-sweep.csv")
    calibration = pinchlab.calibrate(sweep)
    plan = pinchlab.optimize(calibration=calibration, changes={"link.upload_bits": 1.6e6})
    print(calibration.clients["c01"].u_m, plan.x_m, plan.q)

    rig.move_to(plan.x_m)
    print(rig.read_snr()["c01"].snr_db)

    pinchlab.train(
        "experiment.yaml", "runs/notebook", rig=rig, calibration=calibration, changes={"rounds": 3}
    )

run = pinchlab.load_run("runs/notebook")
print(run.summary["accuracy"])
for row in run.table("round"):  # or pandas.DataFrame(run.table("round"))
    print(row["round"], row["duration_s"], row["predicted_s"])
