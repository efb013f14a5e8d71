"""Random work against a model in plain lists. STYLOBATE_MODEL_SEEDS asks for a longer run."""

import random

import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef
from stylobate.runtime.memory import MemoryBudget
from stylobate.tuple_mover.check import check
from tests.support.models import seeds
from tests.support.stores import GROUP, ID, NOTE, delete, insert, ordered, read, sample


class Model:
    def __init__(self, rig, chance):
        self.rig, self.chance = rig, chance
        self.rows = []
        self.fill = ()  # The added column's value for old rows, while there is one.
        self.history = {}

    def fresh_rows(self):
        count = self.chance.choice([1, 2, 7, 25, 90])
        rows = sample(self.chance.randrange(150) for _ in range(count))
        return [(*row, *(self.chance.choice([0.0, -0.0, None]) for _ in self.fill)) for row in rows]

    def write(self):
        """A transaction of several statements, with the mover and another writer in between."""
        chance, transaction = self.chance, self.rig.store.begin()
        rows, others = list(self.rows), []
        marks = [(transaction.savepoint(), list(rows), 0)]
        for _ in range(chance.randint(1, 6)):
            action = chance.random()
            if action < 0.4:
                insert(transaction, added := self.fresh_rows())
                rows += added
            elif action < 0.65:
                index, name, value = chance.choice(
                    [(0, "id", chance.randrange(150)), (1, "grp", 3)]
                )
                operator = chance.choice("=<") if value < 60 else "="
                kept = [
                    row
                    for row in rows
                    if not (row[index] == value if operator == "=" else row[index] < value)
                ]
                assert delete(transaction, name, operator, value) == len(rows) - len(kept)
                rows = kept
            elif action < 0.68:
                assert transaction.truncate(self.rig.table()) == len(rows)
                rows = []
            elif action < 0.76:
                self.rig.insert(added := self.fresh_rows())
                others += added
                rows += added
            elif action < 0.92:
                chance.choice([self.rig.mover.moveout, self.rig.mover.mergeout, self.project])()
            else:
                mark, saved, others_count = marks[-1]
                transaction.rollback_to(mark)
                rows = saved + others[others_count:]
            if chance.random() < 0.3:
                marks.append((transaction.savepoint(), list(rows), len(others)))
            assert repr(read(transaction.view())) == repr(ordered(rows))
        if chance.random() < 0.85:
            transaction.commit()
            self.rows = rows
        else:
            transaction.rollback()
            self.rows += others

    def project(self):
        name = self.chance.choice(["p", "q"])
        if self.rig.store.view().find_projection(name):
            self.rig.mover.drop_projection(name)
        ids = list(self.rig.table().columns_by_id)
        columns = tuple(self.chance.sample(ids, self.chance.randint(1, len(ids))))
        self.rig.project(name, columns, columns[:2], segment_by=self.chance.choice([(), (NOTE,)]))

    def alter(self):
        if self.fill:
            self.rig.alter(lambda table: table.without_column("extra"))
            self.rows, self.fill = [row[:3] for row in self.rows], ()
        else:
            self.fill = (self.chance.choice([None, 1.5]),)
            column = ColumnDef(0, "extra", pa.float64(), fill=pa.scalar(self.fill[0], pa.float64()))
            self.rig.alter(lambda table: table.with_column(column))
            self.rows = [row + self.fill for row in self.rows]

    def past(self):
        return self.chance.choice([at for at in self.history if at >= self.rig.store.ahm])

    def restore(self):
        epoch = self.past()
        with self.rig.store.begin() as transaction:
            if self.chance.random() < 0.3:
                transaction.drop_table(self.rig.table())
                transaction.commit()
            transaction.restore_table("t", epoch)
        rows, self.fill = self.history[epoch]
        self.rows = list(rows)

    def clone(self):
        epoch = self.past()
        with self.rig.store.begin() as transaction:
            past = transaction.view(epoch)
            transaction.clone_table(past, past.table("t"), "copy")
        self.rig.mover.mergeout()
        assert repr(self.rig.rows("copy")) == repr(self.history[epoch][0])
        with self.rig.store.begin() as transaction:
            transaction.drop_table(self.rig.table("copy"))

    def step(self):
        rig = self.rig
        self.history[rig.store.last_epoch] = ordered(self.rows), self.fill
        actions = {
            self.write: 12, self.project: 1, self.alter: 1, self.restore: 1, self.clone: 1,
            rig.mover.moveout: 2, rig.mover.mergeout: 2, rig.mover.purge: 1, rig.restart: 1,
            lambda: rig.store.advance_ahm(self.past()): 2,
        }  # fmt: skip
        self.chance.choices(list(actions), list(actions.values()))[0]()
        assert repr(rig.rows()) == repr(ordered(self.rows))
        epoch = self.past()
        assert repr(rig.rows(epoch=epoch)) == repr(self.history[epoch][0])


@pytest.mark.parametrize("seed", seeds(4))
def test_random_work_matches_the_model(open_rig, seed):
    # So little memory that merges stream and transactions spill.
    rig = open_rig(memory=MemoryBudget(64 << 10 if seed % 2 else 1 << 30))
    rig.create(
        order=[(ID,), (), (NOTE, ID)][seed % 3],
        segment_by=(ID,) if seed % 4 < 2 else (),
        partition_by=NOTE if seed % 4 == 2 else None,
    )
    rig.project(columns=(GROUP, NOTE))
    model = Model(rig, random.Random(seed))
    for _ in range(30):
        model.step()
    assert check(rig.mover) == []
    rig.store.make_ahm_now()
    rig.mover.purge()
    used = {
        ref.file.path for table in rig.store.log.current.tables.values() for ref in table.refs()
    }
    assert set(rig.files()) == used
    assert sum(ref.row_count for ref in rig.refs()) == len(model.rows)
