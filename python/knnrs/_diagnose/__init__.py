"""Whether nearest neighbours will work on some data."""

from .measure import diagnose
from .report import Diagnosis, Finding

Diagnosis.__module__ = Finding.__module__ = "knnrs"  # Pickles name classes by this.
