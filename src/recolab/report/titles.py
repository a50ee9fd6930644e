"""What the report calls an item."""

from recolab.data.dataset import Dataset
from recolab.data.ids import id_key

LONGEST_LABEL = 30


class Titles:
    def __init__(self, dataset: Dataset) -> None:
        self._titles, self._genres = dataset.item_text("title"), dataset.item_text("genres")

    def title(self, item: object) -> str:
        """Its id, if it has no title."""
        return self._titles.get(key := id_key(item), key)

    def short(self, item: object) -> str:
        title = self.title(item)
        return title if len(title) <= LONGEST_LABEL else title[: LONGEST_LABEL - 1].rstrip() + "…"

    def genres(self, item: object) -> str:
        return self._genres.get(id_key(item), "").replace("|", ", ")
