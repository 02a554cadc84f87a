"""Statistics: arrays in, named values out. An undefined value is None, never NaN.

`labels` is True for a case, and a higher score means more like a case.
"""
