"""From a file of counts to sampled, labelled cells."""
