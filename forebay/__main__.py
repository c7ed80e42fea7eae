import sys


def main() -> None:
    # httpx would import its own command, which takes longer than most of ours do to run.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    from forebay.compose.main import main

    main()


if __name__ == "__main__":
    main()
