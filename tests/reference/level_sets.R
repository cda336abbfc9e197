# Records R's design matrices for functions of a factor's levels, and for contrasts written as calls:
# LC_ALL=en_US.UTF-8 Rscript level_sets.R, in this folder.
source("mixed_data.R")
set.seed(setting(2, 1))
d <- simulate_rows(24)
calls <- c(
  "unclass(f)", "unclass(o)", "unclass(x)", "unclass(b)", "I(unclass(f)*(x>0))", "I(x/nlevels(o))",
  "factor(f,levels=rev(levels(f)))", "factor(k,levels=rev(c(0,1,2,3,5,10)))",
  "reorder(f,x)", "reorder(g,z,FUN=median)", "reorder(o,x)", "reorder(f,x,decreasing=TRUE)", "reorder(f,m)",
  "reorder(f,x,FUN=length)", "I(f:o)", "factor(o:f)", "as.numeric(f:o)", "I(f:o:factor(b))",
  "I(z/sum(z))", "I(m/sum(m,na.rm=TRUE))", "I(x*sum(b))", "xor(b,x>0)", "xor(k,m>5)", "is.element(f,c('lo','hi'))",
  "sinh(x)", "cosh(x)", "acosh(z+1)", "atanh(z/6)", "C(f,MASS::contr.sdif(3))", "C(f,contr.sdif(3))")
described <- function(X) list(names = I(colnames(X)), values = unname(X))
design <- function(call) {
  X <- model.matrix(as.formula(paste("~", call)), d)
  c(list(formula = call), described(X[, colSums(X != 0) > 0, drop = FALSE]))
}
coded <- function(call) c(list(formula = call), described(model.matrix(~f, d, list(f = eval(str2lang(call))))))
codings <- c("contr.treatment(3, base = 2)", "contr.treatment(3)", "contr.sum(3)", "MASS::contr.sdif(3)", "contr.poly(n = 3)")
record(list(data = d, cases = lapply(calls, design), codings = lapply(codings, coded)), "level_sets.json")
