"""From the file of `torch.export.save` to a spec, without running any code in it."""
