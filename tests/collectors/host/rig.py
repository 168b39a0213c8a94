"""Runs a host collector on a clock that the test moves."""

from fabricmon.model.collector import Context


class Rig:
    def __init__(self, collector_class, root, proc_root, **settings):
        self.now = 1_767_225_600.0
        self.emitted = []
        self.last = None
        context = Context(
            host="gpu-003",
            fabric="pod-a",
            sysfs_root=root,
            proc_root=proc_root,
            clock=lambda: self.now,
            emit=self.emitted.extend,
        )
        self.collector = collector_class(collector_class.settings_model(**settings), context)

    async def ports(self, after=10):
        """Collect, `after` seconds later, and return the first reading's ports by name."""
        self.now += after
        self.last = await self.collector.collect()
        return {port.name: port for each in self.last.readings[:1] for port in each.ports}

    async def examined(self):
        if self.last is None:  # `doctor` collects first
            await self.ports(after=0)
        return "\n".join(f"{note.message} {note.fix}" for note in await self.collector.examine())
