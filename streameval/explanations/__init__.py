"""Why a metric fell between two periods. It does not matter here where their events came from."""
