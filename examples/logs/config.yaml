# In this folder, run `streameval serve` and `python write.py`, in either order.
sources:
  - {type: file, path: predictions.log*, model: loans}
