"""The history of flows: Parquet files under the state folder."""
