"""`RawSocket`, blocking and for asyncio."""
