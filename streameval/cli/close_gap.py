from streameval.cli.options import DEFAULT_URL, Url


def close_gap(url: Url = DEFAULT_URL) -> None:
    """After a restore, say that the events since the backup have been sent again."""
    from streameval.cli.output import say
    from streameval.connection import Connection
    from streameval.errors import shown

    if models := Connection(url).call("DELETE", "/api/v1/gap", dict[str, list[str]])["models"]:
        say(f"Closed the gap of {', '.join(map(shown, models))}.")
    else:
        say("No model has a gap from a restore.")
