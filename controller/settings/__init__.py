"""The keys of the experiment, rig, problem and study files, and the checks on them."""
