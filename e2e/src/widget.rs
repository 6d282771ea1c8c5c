//! A custom kind for any test that needs one.

/// The custom kind that [`WIDGET_DEFINITION`] defines. Its group is the test's own, so shared clusters can have it.
pub const WIDGET: &str = "$ID.example.com/v1/Widget";

/// The CRD `widgets.$ID.example.com`, whose objects can hold anything.
pub const WIDGET_DEFINITION: &str = "
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.$ID.example.com}
    spec:
      group: $ID.example.com
      scope: Namespaced
      names: {kind: Widget, plural: widgets}
      versions:
        - name: v1
          served: true
          storage: true
          schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
