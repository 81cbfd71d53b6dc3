<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd">
<!-- Checks that find bugs. Layout is left to google-java-format. -->
<module name="Checker">
    <module name="TreeWalker">
        <module name="CovariantEquals"/>
        <module name="EqualsHashCode"/>
        <module name="FallThrough"/>
        <module name="NoFinalizer"/>
        <module name="RedundantImport"/>
        <module name="SimplifyBooleanExpression"/>
        <module name="SimplifyBooleanReturn"/>
        <module name="StringLiteralEquality"/>
        <module name="UnusedImports"/>
        <module name="UpperEll"/>
    </module>
</module>
