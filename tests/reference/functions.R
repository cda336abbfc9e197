# Records R's design matrices for functions of whole columns, and rms's knots for samples with few values or many ties:
# LC_ALL=en_US.UTF-8 Rscript functions.R, in this folder.
source("mixed_data.R")
suppressMessages(library(rms))
set.seed(setting(2, 1))
d <- simulate_rows(24)
d$t <- sample(rep_len(c("TRUE", "F", "true", "yes", "False"), 24))
calls <- c(
  "qlogis(`my var`/2+.1)", "plogis(x*30)", "qnorm(z/6)", "pnorm(m)", "pnorm(x,1,2)", "pnorm(x,sd=z,lower.tail=FALSE)",
  "pnorm(x*40,log.p=TRUE)", "plogis(x,m,scale=2,log=TRUE)", "qnorm(-z*100,log.p=TRUE)", "qnorm(z/6,k,2,FALSE)",
  "qlogis(-z,1,3,lower.tail=FALSE,log.p=TRUE)", "stats::qlogis(p=z/6,location=2)",
  "addNA(h)", "addNA(f)", "addNA(round(m/3))", "addNA(m>5)", "addNA(h,ifany=TRUE)", "addNA(cut(m,c(0,5,10)))", "addNA(o)",
  "as.logical(k)", "as.logical(t)", "as.logical(b)", "as.logical(round(m-5))", "as.logical(factor(t))",
  "as.vector(f)", "as.vector(scale(x))", "as.vector(b)", "as.vector(poly(x,1))", "c(x)", "c(f)", "c(scale(m))",
  "paste(f,h)", "paste(b,k/3,sep='_')", "paste0(g,b)", "paste0('k',k*1e5)", "paste(round(m/4))", "paste(f,b,h,sep='')",
  "I(x/IQR(x))", "I(m/IQR(m,na.rm=TRUE,type=6))",
  "ave(x,f)", "ave(x,f,b)", "ave(m,g)", "I(x-ave(x))", "ave(x,k)", "ave(x+1e9,f,FUN=sd)",
  sprintf("ave(z,g,b,FUN=%s)", c("median", "sum", "min", "max", "sd", "var", "length")), "ave(m,f,FUN=length)",
  "rank(x)", "rank(k)", "rank(m)", "rank(f)", "rank(g)", "rank(h)", "rank(-k)", "rank(b)", "rank(m,FALSE)",
  "rank(m,na.last='keep')", sprintf("rank(k,ties.method='%s')", c("min", "max", "first", "last")),
  "rank(round(m),ties='last',na.last='keep')",
  "rcs(x)", "rcs(x,3)", "rms::rcs(m,4)", "rcs(k,4)", "rcs(z,c(3,2,2.5))", "rcs(log(z),4)", "rcs(x,3):f", "rcs(d$x,3)",
  "rcs(`my var`,3)", "rcs(z,quantile(z,c(.1,.5,.9)))", "rcs(x,parms=4)", "rcs(x,0)")
design <- function(call) {
  X <- suppressMessages(suppressWarnings(model.matrix(as.formula(paste("~ 0 + z +", call)), d)))[, -1, drop = FALSE]
  list(formula = call, names = I(colnames(X)), values = unname(X))
}
knots <- function(i) {
  n <- pick(c(6, 8, 12, 20, 40, 99, 100, 140))
  x <- round(rlnorm(n), pick(0:3))
  x[runif(n) < pick(c(0, 0, 0.05, 0.4, 0.8))] <- pick(c(0, 0, 1))
  x[runif(n) < pick(c(0, 0, 0.05, 0.3))] <- 50
  count <- pick(3:7)
  capture.output(found <- tryCatch(suppressWarnings(rcspline.eval(x, nk = count, knots.only = TRUE)), error = \(e) NULL))
  list(formula = sprintf("rcs(x, %d)", count), x = x, knots = found)
}
record(list(data = d, cases = lapply(calls, design), knots = lapply(seq_len(setting(1, 60)), knots)), "functions.json")
