from concurrent.futures import Future


def finished(runs):
    return [each.result() if isinstance(each, Future) else each for each in runs]


def saved(history):
    """Flush a history. Returns what puts that state into an empty one."""
    runs = {name: table.flush(history.folder) for name, table in history.stores.items()}

    def restore(empty):
        for name, table in empty.stores.items():
            table.restore(finished(runs[name]))
        return empty

    return restore
