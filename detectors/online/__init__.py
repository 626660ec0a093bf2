"""The online detector. Start at `detector.py`; docs/method.md gives the reasoning."""
