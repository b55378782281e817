class InlineRunner:
    """A runner whose one worker is in this process."""

    def install(self, make_worker, *arguments):
        self.worker = make_worker(*arguments)

    def map(self, method, calls):
        return (method(self.worker, *call) for call in calls)

    def close(self):
        pass
