import time


class SimulatedStage:
    tolerance_m = 1e-5
    homed = False  # True if the device kept its reference

    def __init__(self, port, length_m):
        self.travel_m = (0.0, length_m)  # the switch, and the far end
        self._x_m = 0.0

    def home(self, cancel):
        self.move_to(0.0, 0.05, cancel)

    def move_to(self, position_m, speed_m_per_s, cancel):
        step_m = speed_m_per_s * 0.01
        while self._x_m != position_m and not cancel.is_set():
            time.sleep(0.01)
            self._x_m = min(max(position_m, self._x_m - step_m), self._x_m + step_m)

    def position_m(self):  # raise if the device is at fault
        return self._x_m

    def stop(self):  # brake, and block until at rest
        pass

    def describe(self):
        return {"firmware": "simulated"}

    def close(self):
        pass
