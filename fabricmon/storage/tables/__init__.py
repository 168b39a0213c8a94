"""The schema, a file for each subject. Times are Unix seconds. Migrations must match it."""

from sqlalchemy import BigInteger, Integer, MetaData

Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only an INTEGER key

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)
