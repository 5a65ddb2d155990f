"""JUEL, the expression language of Flowable, Activiti and Camunda 7."""
