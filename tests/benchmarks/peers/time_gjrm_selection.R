# Time one sample-selection fit of GJRM:  Rscript time_gjrm_selection.R CSV SELECTION OUTCOME
# Prints CPU seconds (loading and reading left out) and the log-likelihood.
args <- commandArgs(TRUE)
suppressMessages(library(GJRM))
d <- read.csv(args[1])
run <- function() gjrm(lapply(args[2:3], as.formula), data = d, margins = c("probit", "N"), model = "BSS")
invisible(run())
seconds <- sum(system.time(fit <- run())[1:2])
cat(seconds, format(as.numeric(logLik(fit)), digits = 12), "\n")
