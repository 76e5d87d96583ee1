"""Prints figures, and keeps count of the targets."""


class Report:
    def __init__(self) -> None:
        self.met = 0
        self.missed: list[str] = []
        self.subject = ""

    def heading(self, subject: str) -> None:
        self.subject = subject
        print(f"\n{subject}", flush=True)

    def figure(self, label: str, value: float, unit: str, verdict: str = "") -> None:
        digits = 0 if value >= 100 or value == int(value) else 1 if value >= 10 else 2
        print(f"  {label:<52}{value:>10,.{digits}f} {unit:<12}{verdict}".rstrip(), flush=True)

    def at_most(self, label: str, value: float, unit: str, limit: float) -> None:
        self._judge(label, value, unit, value <= limit, f"at most {limit:g}")

    def at_least(self, label: str, value: float, unit: str, limit: float) -> None:
        self._judge(label, value, unit, value >= limit, f"at least {limit:g}")

    def _judge(self, label: str, value: float, unit: str, is_met: bool, target: str) -> None:
        self.figure(label, value, unit, f"{'met' if is_met else 'MISSED'}: {target}")
        if is_met:
            self.met += 1
        else:
            self.missed.append(f"{self.subject}: {label}")
