"""Stands in while the importers of these names move to their new home."""

from packed._records.annotations import Context as Context
from packed._records.annotations import Declared as Declared
from packed._records.annotations import UnresolvedError as UnresolvedError
from packed._records.annotations import bare_alternatives as bare_alternatives
from packed._records.annotations import declare as declare
from packed._records.annotations import info_of as info_of
from packed._records.annotations import table_parts as table_parts
from packed._records.annotations import unwrap as unwrap
