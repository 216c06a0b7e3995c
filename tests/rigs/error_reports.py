"""The text that ibqueryerrors would print for a generated fabric. A test compares it with ibsim."""

from collections import Counter, defaultdict


class ErrorCounters:
    def __init__(self, fabric):
        self.fabric = fabric
        self.counts = defaultdict(lambda: defaultdict(Counter))  # by device, port and counter

    def add(self, name, count, counter="SymbolErrorCounter", port=1):
        self.counts[self.fabric.named[name]][port][counter] += count

    def flap(self, name, times, port=1):
        """Count the loss of a link at both of its ends."""
        self.add(name, times, "LinkDownedCounter", port)
        peer, far = self.fabric.named[name].links[port]
        self.counts[peer][far]["LinkDownedCounter"] += times

    def reset(self, name):
        self.counts.pop(self.fabric.named[name], None)

    def report(self, unanswered=()):
        """Return standard output, in which only the summary tells of the `unanswered` devices."""
        devices = [device for device in self.fabric.devices if device.is_switch or device.links]
        silent, lines = {self.fabric.named[name] for name in unanswered}, []
        listed = [device for device in devices if device in self.counts and device not in silent]
        for device in listed:
            ports, guid = self.counts[device], device.guid + (not device.is_switch)
            rows = sorted(ports.items())
            if device.is_switch:
                rows.insert(0, ("ALL", sum(ports.values(), Counter())))
            lines.append(f'Errors for {f"{guid:#x} " * device.is_switch}"{device.description}"')
            for port, counts in rows:
                figures = "".join(f" [{name} == {count}]" for name, count in counts.items())
                lines.append(f"   GUID {guid:#x} port {port}:{figures}")
        ports = sum(65 if device.is_switch else 1 for device in devices)
        bad_ports = sum(len(self.counts[device]) for device in listed)
        lines += [
            "",
            f"## Summary: {len(devices)} nodes checked, {len(listed)} bad nodes found",
            f"##          {ports} ports checked, {bad_ports} ports have errors beyond threshold",
            "## Thresholds: ",
            *[f"##          {len(silent)} PMA query failures"] * bool(silent),
            "## Suppressed:",
        ]
        return "\n".join(lines) + "\n"
