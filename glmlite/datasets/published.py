"""Data from the literature, with R's column names and factor levels."""

from importlib import resources

import pandas as pd


def birthwt() -> pd.DataFrame:
    """Birth weights of 189 infants at Baystate Medical Center, Springfield, Massachusetts, in 1986.

    Returns
    -------
    pandas.DataFrame
        All columns are integers, as in R, so write ``factor(race)`` in a formula.

        - ``low``: 1 if the infant weighed under 2.5 kg.
        - ``age``: the mother's age in years.
        - ``lwt``: her weight in pounds at her last menstrual period.
        - ``race``: her race, recorded as 1 white, 2 black or 3 other.
        - ``smoke``: 1 if she smoked while pregnant.
        - ``ptl``: how many premature labours she had had.
        - ``ht``: 1 if she had a history of hypertension.
        - ``ui``: 1 if she had uterine irritability.
        - ``ftv``: how often she saw a physician in the first trimester.
        - ``bwt``: the infant's weight in grams.

    References
    ----------
    Hosmer and Lemeshow (1989), *Applied Logistic Regression*, Wiley. In R: ``MASS::birthwt``.

    Examples
    --------
    >>> births = gl.datasets.birthwt()
    >>> births.groupby("smoke")["low"].mean().round(2).to_dict()
    {0: 0.25, 1: 0.41}
    """
    return _read("birthwt")


def budworm() -> pd.DataFrame:
    """Deaths in 12 batches of 20 tobacco budworm moths, each given one dose of an insecticide.

    Returns
    -------
    pandas.DataFrame
        The binomial response is ``cbind(dead, 20 - dead)``.

        - ``ldose``: the base-2 logarithm of the dose, 0 to 5.
        - ``dead``: how many of the 20 moths died or were knocked down.
        - ``sex``: ``F`` or ``M``.

    References
    ----------
    Collett (1991), *Modelling Binary Data*, Chapman & Hall. In R: the example of ``MASS::dose.p``.

    Examples
    --------
    >>> moths = gl.datasets.budworm()
    >>> moths.groupby("sex", observed=True)["dead"].sum().to_dict()
    {'F': 46, 'M': 65}
    """
    return _read("budworm", sex=_factor("F", "M"))


def cbpp() -> pd.DataFrame:
    """New cases of contagious bovine pleuropneumonia in 15 herds of zebu cattle in Ethiopia, over four periods.

    Returns
    -------
    pandas.DataFrame
        The binomial response is ``cbind(incidence, size - incidence)``.

        - ``herd``: 1 to 15, as a factor.
        - ``incidence``: the new cases in the period.
        - ``size``: the animals in the herd at its start.
        - ``period``: 1 to 4, as a factor.

    References
    ----------
    Lesnoff and others (2004), *Preventive Veterinary Medicine* 64, 27-40. In R: ``lme4::cbpp``.

    Examples
    --------
    >>> gl.datasets.cbpp().groupby("period", observed=True)["incidence"].sum().to_dict()
    {'1': 61, '2': 17, '3': 14, '4': 7}
    """
    return _with_ids(_read("cbpp"), "herd", "period")


def esoph() -> pd.DataFrame:
    """A case-control study of oesophageal cancer in Ille-et-Vilaine, France, in 88 groups.

    Returns
    -------
    pandas.DataFrame
        - ``agegp``: age in years, in six ordered bands.
        - ``alcgp``: grams of alcohol a day, in four ordered bands.
        - ``tobgp``: grams of tobacco a day, in four ordered bands.
        - ``ncases``, ``ncontrols``: how many cases and controls the group has.

    References
    ----------
    Breslow and Day (1980), *Statistical Methods in Cancer Research, Volume 1*, IARC.
    In R: ``datasets::esoph``.

    Examples
    --------
    >>> groups = gl.datasets.esoph()
    >>> groups[["ncases", "ncontrols"]].sum().to_dict()
    {'ncases': 200, 'ncontrols': 775}
    """
    return _read(
        "esoph",
        agegp=_ordered("25-34", "35-44", "45-54", "55-64", "65-74", "75+"),
        alcgp=_ordered("0-39g/day", "40-79", "80-119", "120+"),
        tobgp=_ordered("0-9g/day", "10-19", "20-29", "30+"),
    )


def housing() -> pd.DataFrame:
    """How satisfied 1,681 Copenhagen residents were with their housing, as a table of 72 counts.

    Returns
    -------
    pandas.DataFrame
        - ``Sat``: satisfaction, ordered ``Low``, ``Medium``, ``High``.
        - ``Infl``: the say they felt they had in managing the property: ``Low``, ``Medium`` or ``High``.
        - ``Type``: the kind of rented home: ``Tower``, ``Apartment``, ``Atrium`` or ``Terrace``.
        - ``Cont``: contact with other residents, ``Low`` or ``High``.
        - ``Freq``: how many residents the row stands for; pass it as ``freq_weights``.

    References
    ----------
    Madsen (1976), *Scandinavian Journal of Statistics* 3, 97-106. In R: ``MASS::housing``.

    Examples
    --------
    >>> residents = gl.datasets.housing()
    >>> residents.groupby("Sat", observed=True)["Freq"].sum().to_dict()
    {'Low': 567, 'Medium': 446, 'High': 668}
    """
    return _read(
        "housing",
        Sat=_ordered("Low", "Medium", "High"),
        Infl=_factor("Low", "Medium", "High"),
        Type=_factor("Tower", "Apartment", "Atrium", "Terrace"),
        Cont=_factor("Low", "High"),
    )


def insurance() -> pd.DataFrame:
    """One insurer's car claims in the third quarter of 1973, for 64 groups of policyholders.

    Returns
    -------
    pandas.DataFrame
        - ``District``: where they lived, a factor from ``"1"`` to ``"4"``, the last being major cities.
        - ``Group``: the car's engine size in litres, in four ordered bands.
        - ``Age``: the policyholder's age, in four ordered bands.
        - ``Holders``: how many policyholders there were; the exposure in ``offset(log(Holders))``.
        - ``Claims``: how many claims they made.

    References
    ----------
    Baxter, Coutts and Ross (1980), *Proceedings of the 21st International Congress of Actuaries*, 11-29.
    In R: ``MASS::Insurance``.

    Examples
    --------
    >>> policies = gl.datasets.insurance()
    >>> policies[["Holders", "Claims"]].sum().to_dict()
    {'Holders': 23359, 'Claims': 3151}
    """
    return _read(
        "insurance",
        District=_factor("1", "2", "3", "4"),
        Group=_ordered("<1l", "1-1.5l", "1.5-2l", ">2l"),
        Age=_ordered("<25", "25-29", "30-35", ">35"),
    )


def quine() -> pd.DataFrame:
    """School absences of 146 children in Walgett, New South Wales: overdispersed counts.

    Returns
    -------
    pandas.DataFrame
        - ``Eth``: Aboriginal (``A``) or not (``N``).
        - ``Sex``: ``F`` or ``M``.
        - ``Age``: primary school (``F0``), or the form from ``F1`` to ``F3``.
        - ``Lrn``: classed as an average (``AL``) or a slow (``SL``) learner.
        - ``Days``: the days missed in one school year.

    References
    ----------
    S. Quine, quoted in Aitkin (1978), *Journal of the Royal Statistical Society A* 141, 195-223.
    In R: ``MASS::quine``.

    Examples
    --------
    >>> children = gl.datasets.quine()
    >>> children["Days"].agg(["mean", "var"]).round(1).to_dict()
    {'mean': 16.5, 'var': 264.2}
    """
    return _read(
        "quine",
        Eth=_factor("A", "N"),
        Sex=_factor("F", "M"),
        Age=_factor("F0", "F1", "F2", "F3"),
        Lrn=_factor("AL", "SL"),
    )


def sleepstudy() -> pd.DataFrame:
    """Reaction times of 18 people on ten days of a study in which they had three hours of sleep a night.

    Returns
    -------
    pandas.DataFrame
        - ``Reaction``: the day's mean reaction time, in milliseconds.
        - ``Days``: the day of the study, 0 to 9.
        - ``Subject``: the person, as a factor.

    References
    ----------
    Belenky and others (2003), *Journal of Sleep Research* 12, 1-12. In R: ``lme4::sleepstudy``.

    Examples
    --------
    >>> gl.datasets.sleepstudy().groupby("Days")["Reaction"].mean().round().loc[[0, 9]].tolist()
    [257.0, 351.0]
    """
    return _with_ids(_read("sleepstudy"), "Subject")


def toenail() -> pd.DataFrame:
    """A trial of two drugs for a fungal infection of the toenail, with up to seven visits by each of 294 patients.

    Returns
    -------
    pandas.DataFrame
        - ``patientID``: the patient, as a factor.
        - ``outcome``: how far the nail has come off its bed: ``none or mild``, or ``moderate or severe``.
        - ``treatment``: ``itraconazole`` or ``terbinafine``.
        - ``time``: the months since the first visit.
        - ``visit``: its number, 1 to 7.

    References
    ----------
    De Backer and others (1998), *Journal of the American Academy of Dermatology* 38, S57-S63. In R: ``lme4::toenail``.

    Examples
    --------
    >>> gl.datasets.toenail()["outcome"].value_counts().to_dict()
    {'none or mild': 1500, 'moderate or severe': 408}
    """
    outcome, treatment = _factor("none or mild", "moderate or severe"), _factor("itraconazole", "terbinafine")
    return _with_ids(_read("toenail", outcome=outcome, treatment=treatment), "patientID")


def travel_mode() -> pd.DataFrame:
    """How 210 people chose to travel between Sydney and Melbourne, with a row for each of four modes.

    The sample was drawn by choice, with too few drivers, so its shares are not the population's.

    Returns
    -------
    pandas.DataFrame
        - ``individual``: the traveller, a factor from ``"1"`` to ``"210"``.
        - ``mode``: ``air``, ``train``, ``bus`` or ``car``.
        - ``choice``: ``yes`` for the mode taken, else ``no``.
        - ``wait``: minutes spent waiting at the terminal; 0 for a car.
        - ``vcost``: the in-vehicle cost in dollars.
        - ``travel``: minutes spent in the vehicle.
        - ``gcost``: the generalised cost in dollars, which puts a price on time too.
        - ``income``: the household's income in thousands of dollars.
        - ``size``: how many people travelled together.

    References
    ----------
    Greene (2003), *Econometric Analysis*, 5th edition, Prentice Hall. In R: ``AER::TravelMode``.

    Examples
    --------
    >>> trips = gl.datasets.travel_mode()
    >>> trips.loc[trips["choice"] == "yes", "mode"].value_counts().to_dict()
    {'train': 63, 'car': 59, 'air': 58, 'bus': 30}
    """
    return _read(
        "travel_mode",
        individual=_factor(*map(str, range(1, 211))),
        mode=_factor("air", "train", "bus", "car"),
        choice=_factor("no", "yes"),
    )


def warpbreaks() -> pd.DataFrame:
    """Breaks in yarn during weaving on 54 looms, nine for each wool and tension.

    Returns
    -------
    pandas.DataFrame
        - ``breaks``: how often the warp broke in a fixed length of yarn.
        - ``wool``: ``A`` or ``B``.
        - ``tension``: ``L``, ``M`` or ``H``; not ordered, as in R.

    References
    ----------
    Tippett (1950), *Technological Applications of Statistics*, Wiley, page 106.
    In R: ``datasets::warpbreaks``.

    Examples
    --------
    >>> looms = gl.datasets.warpbreaks()
    >>> looms.groupby("tension", observed=True)["breaks"].mean().round(1).to_dict()
    {'L': 36.4, 'M': 26.4, 'H': 21.7}
    """
    return _read("warpbreaks", wool=_factor("A", "B"), tension=_factor("L", "M", "H"))


def _factor(*levels: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(levels))


def _ordered(*levels: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(levels), ordered=True)


def _with_ids(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Whole numbers as factors, whose levels are in the numbers' order."""
    return frame.assign(**{name: frame[name].astype("category").cat.rename_categories(str) for name in columns})


def _read(name: str, **factors: pd.CategoricalDtype) -> pd.DataFrame:
    with (resources.files("glmlite.datasets") / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, dtype=factors)
