"""Whether nearest neighbours will work on some data."""

from .measure import diagnose
from .report import Diagnosis, Finding

__all__ = ["Diagnosis", "Finding", "diagnose"]

Diagnosis.__module__ = Finding.__module__ = "knnrs"  # Pickles name classes by this.
