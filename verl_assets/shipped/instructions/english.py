"""What the constraints need to know of English, so that no corpus or tagger is downloaded."""

import re


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONJUNCTIONS = _set_of("and but for nor or so yet")
FIRST_NAMES = _set_of("""
    Abigail Alexander Amelia Andrew Aria Audrey Ava Benjamin Charlotte Chloe Christopher Claire
    Daniel David Elijah Ella Emma Ethan Gabriel Grace Hannah Harper Isabella Jackson Jacob
    Jonathan Joseph Layla Leo Liam Lily Lucas Mason Matthew Mia Nathan Nicholas Noah Nora Olivia
    Owen Penelope Ryan Samuel Scarlett Sophia Stella Thomas Victoria Zoe
""")
"""The fifty that IFBench's instruction offers."""
PRONOUNS = _set_of("""
    he her hers herself him himself his i it its itself me mine my myself our ours ourselves she
    their theirs them themselves they us we you your yours yourself yourselves
""")
"""Personal, possessive and reflexive ones."""
STOP_WORDS = PRONOUNS | _set_of("""
    a about above after again against ain all am an and any are aren as at be because been
    before being below between both but by can couldn d did didn do does doesn doing don down
    during each few for from further had hadn has hasn have haven having here how if in into is
    isn just ll m ma mightn more most mustn needn no nor not now o of off on once only or other
    out over own re s same shan should shouldn so some such t than that the then there these
    this those through to too under until up ve very was wasn were weren what when where which
    while who whom why will with won wouldn y
""")
"""With the pieces that contractions fall into."""
_VERBS = _set_of("""
    accept access accompany achieve acknowledge acquire act adapt add address adjust admire
    admit adopt advance advise advocate agree aim align allow alter amend announce answer
    anticipate appear apply appreciate approach approve argue arise arrange arrive ask assemble
    assert assess assign assist assume assure attach attain attempt attend attract avoid await
    awaken bake balance bear beat become begin behave behold believe belong bend beware bind
    blend blow boil boost borrow break breathe brew bring browse brush build burn buy call
    cancel capture care carry carve cast catch cease challenge change chase check cherish choose
    chop cite claim clean clear click climb cling close collect combine come commence commit
    compare compete compile complete comply compose comprehend compute conceive conclude conduct
    configure confirm confront conjure connect conquer consider consist construct consult
    consume contact contain continue contrast contribute control convert convey convince cook
    cope copy correct count cover craft crawl create cross cry cut dance dare deal decide
    declare decline decode decrease deduce defend define delete deliver delve deny depart depend
    depict deploy derive descend describe deserve design destroy detect determine develop devise
    die differ dig direct disable discover discuss dispel display dissolve distinguish
    distribute dive divide download draft drag draw dream drift drink drive drop dwell earn ease
    eat echo edit elect embark embed embody embrace emerge employ empower enable encounter
    encourage end endure enforce engage enhance enjoy enrich ensure enter envisage envision
    equip erase escape establish examine exceed exclude execute exist expand expect experience
    explain explode exploit explore expose express extend extract face fade fail fall feed feel
    fetch fight figure fill find finish fit fix flee flicker float flourish flow fly focus fold
    follow forge forget forgive foster frame freeze gain gather gaze get give gleam glide glow
    go grab grant grasp greet grow guess guide handle hang happen harness hate heal hear heed
    help hide highlight hit hold honor hope hover hum hunt hurry ignite ignore imagine immerse
    implement imply import impose improve include increase indulge infer inform infuse inject
    insert insist inspect inspire install intend interpret introduce invent invest invite invoke
    involve join judge jump keep kick kill knock know laugh launch lay lead lean leap learn
    leave lend let leverage lie lift limit listen live load lock look lose love maintain make
    manage mark marvel match mean measure meet melt mend mention merge mix monitor move multiply
    need note notice nourish nurture obey observe obtain occur offer omit open oppose outline
    overcome paint pass pause pay peer perceive perform permit persist persuade pick picture
    place plan play plug plunge point ponder portray possess pour practice pray predict prefer
    preheat prepare present preserve press pretend prevent print proceed produce promote propose
    protect prove provide publish pull pulse pursue push put quit raise reach react read
    rearrange recall receive recommend recount recover reduce refer refine reflect refuse regard
    register reject rejoice relax release rely remain remember remind remove renew repair repeat
    rephrase replace reply represent request require reset resist resolve respond rest restart
    restore resume retain retrieve return reveal reverse review revise revive rewrite ride rise
    roar roll run rush sail save savor say scan scream search secure see seek seem seize select
    sell send serve set settle shake shape share shatter shift shimmer shine shoot shout show
    shut sing sink sit sketch skip sleep slice slide slip smile soar solve sort spark speak
    spend spin split spread sprinkle stand stare start state stay steal steer step stick stir
    stop strengthen stretch strike strive stroll struggle study submit substitute subtract
    succeed suffer suggest summon supply support suppose surround survive sustain swap sweep
    swim swing swirl switch tackle take talk tap taste teach tear tell tend test thank think
    thrive throw tie touch trace track train transfer transform travel traverse treat tremble
    trim trust try turn twist type uncover undergo understand undertake unfold unite unleash
    unlock unravel unveil update upgrade upload urge use vanish vary venture view visit wait
    wake walk wander want warn wash watch wear weave weigh welcome whip whir whisk whisper win
    wipe wish withdraw witness wonder work worry wrap write yearn yield
""")
_IRREGULAR_FORMS = _set_of("""
    am are ate be been began begun being born bought bound broken brought built came caught
    chose chosen did do does doing done drawn drew driven drove dying fallen fell felt flew
    flown forgotten fought found frozen gave given gone got grew grown had has have having heard
    held hidden is kept knew known laid led lost lying made meant met paid ran said sat saw seen
    sent shown sold sought spent spoke spoken stood struck taken taught thrown told took torn
    understood was went were won wore worn woven written wrote
""")
_VERB_SUFFIX = re.compile(r"(?:[a-z]{3}(?:i[sz]e|ify|y[sz]e)|[a-z]{4}ate)$")
_NOT_VERBS = _set_of("""
    accurate adequate appropriate candidate certificate chocolate concise corporate delicate
    desperate enterprise expertise fortunate immediate intricate likewise merchandise otherwise
    paradise passionate precise premise private sunrise ultimate unfortunate
""")
_INFLECTION = re.compile(r"(?:ing|ed|es|s)$")


def is_verb(word: str) -> bool:
    """Whether it is a form of a common verb, or ends as verbs do. Its context is not read."""
    word = word.lower().removesuffix("n't").removesuffix("'s")
    stem = _INFLECTION.sub("", word)
    stems = {word}
    if stem != word:  # as in walked, baking, running and tried
        stems |= {stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem)}
    if word in _IRREGULAR_FORMS or stems & _VERBS:
        return True
    return any(map(_VERB_SUFFIX.search, stems)) and not stems & _NOT_VERBS


def syllables(word: str) -> int:
    """An estimate from a lower-case word's spelling: its groups of vowels, less a silent `e`."""
    groups = len(re.findall("[aeiouy]+", word))
    is_silent = re.search(r"(?:[^aeiouy]e|[^aeiouytd]ed|[^aeiouyscgxzh]es)$", word)
    is_sounded = re.search(r"[^aeiouyl]le[sd]?$", word)
    return max(groups - bool(is_silent and not is_sounded), 1)
