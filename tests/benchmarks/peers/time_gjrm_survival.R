# Time GJRM's survival model:  Rscript time_gjrm_survival.R CSV
# The CSV has times t1 and t2, events d1 and d2, and the covariates x and treated.
# Prints CPU seconds (loading and reading left out), and the log hazard ratio of treated for t1.
suppressMessages(library(GJRM))
d <- read.csv(commandArgs(TRUE)[1])
formulas <- list(t1 ~ s(log(t1), bs = "mpi") + x + treated, t2 ~ s(log(t2), bs = "mpi") + x + treated)
seconds <- sum(system.time(
  fit <- gjrm(formulas, data = d, margins = c("-cloglog", "-cloglog"), cens1 = d1, cens2 = d2, copula = "C0", model = "B")
)[1:2])
cat(seconds, coef(fit)["treated"], "\n")
